/* Reads that are long enough for several threads and batches. The case "host" needs no device. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "api/handle.h"
#include "base/clock.h"
#include "base/team.h"
#include "store/verify.h"
#include "tests/core/gpu.h"

#define ROW 2048
#define LAYERS 3
#define TOKEN ((size_t)LAYERS * ROW)
#define TOKENS 1536
#define BYTES (TOKENS * TOKEN) /* three batches */
#define PAGE (8 * TOKEN)
#define PAGES (BYTES / PAGE)
#define UNTOUCHED 0xa5

enum history {
    IN_ORDER, /* so the log has long runs */
    SHUFFLED, /* short ones, with holes and with extents that are overwritten in places */
    HISTORIES
};

enum role {
    WRITER,
    READER,
    DISK,
    ROLES
};

static unsigned char expected[BYTES], found[BYTES], by_layer[BYTES];
static struct concordia_options options;
static concordia_store *store;
static CUdeviceptr memory; /* or 0, for views on the host */
static bool is_layered;

static void put(uint64_t offset, uint64_t length, uint64_t *seed)
{
    fill_random(expected + offset, length, seed);
    OK(concordia_write(store, "kv", offset, expected + offset, length));
}

/* False, with a visible skip, if there is no disk. */
static bool make_store(enum history history, enum role role)
{
    options = store_options("store", 64 * MIB, 0);
    if (role == DISK && !(options.path = scratch_disk_path("store")))
        return false;
    OK(concordia_open(&options, &store));
    uint64_t seed = 11;
    OK(concordia_truncate(store, "kv", BYTES));
    if (history == IN_ORDER)
        put(0, BYTES, &seed);
    for (uint64_t i = 0; history == SHUFFLED && i < PAGES - 5; i++)
        put(i * 77 % PAGES * PAGE, PAGE, &seed);
    for (uint64_t i = 0; history == SHUFFLED && i < 20; i++)
        put(test_random(&seed) % (BYTES - ROW), 1 + test_random(&seed) % ROW, &seed);
    OK(commit_and_wait(store, 1, NULL));
    if (role == READER) {
        OK(concordia_close(store));
        store = open_reader("store");
    }
    return true;
}

static void use_device(bool layered)
{
    gpu_start("inline");
    memory = gpu_allocate(BYTES);
    is_layered = layered;
}

/* Reads from token `first` on, and leaves in `found` what the view then holds. */
static int read_from(uint64_t first)
{
    unsigned char *host = is_layered ? by_layer : found;
    concordia_address bases[LAYERS];
    for (size_t layer = 0; layer < LAYERS; layer++)
        bases[layer] = (memory ? memory : (uintptr_t)host) + layer * TOKENS * ROW;
    memset(host, UNTOUCHED, BYTES);
    if (memory)
        CU(cuMemsetD8Async(memory, UNTOUCHED, BYTES, stream));
    int status = concordia_read_view(
        store, "kv", first * TOKEN,
        CONCORDIA_ROWS(memory ? CONCORDIA_MEMORY_DEVICE : CONCORDIA_MEMORY_HOST, bases,
                       is_layered ? LAYERS : 1, is_layered ? ROW : TOKEN, TOKENS - first),
        stream);
    if (memory)
        gpu_download(host, memory, BYTES);
    for (size_t row = 0; is_layered && row < BYTES / ROW; row++)
        memcpy(found + row * ROW, by_layer + (row % LAYERS * TOKENS + row / LAYERS) * ROW, ROW);
    return status;
}

static void expect_read_from(uint64_t first)
{
    OK(read_from(first));
    size_t length = BYTES - first * TOKEN;
    ck_assert(memcmp(found, expected + first * TOKEN, length) == 0);
    for (size_t at = length; at < BYTES; at += ROW)
        ck_assert_int_eq(found[at], UNTOUCHED);
}

static size_t list_pieces(struct extent *pieces, size_t most)
{
    struct store_cursor cursor;
    size_t count = 0;
    OK(store_read_begin(store->checkpoint.store, "kv", 0, BYTES, &cursor));
    while (count < most && store_read_next(&cursor, &pieces[count]))
        count++;
    OK(store_read_end(&cursor, CONCORDIA_OK));
    ck_assert(count >= BYTES / EXTENT_BYTES_MAX && count < most);
    return count;
}

/* The byte of the object at `offset`, which is in this piece. */
static void flip(const struct extent *piece, uint64_t offset)
{
    off_t at = (off_t)(piece->arena_offset + offset - piece->object_offset);
    unsigned char byte;
    int fd = open(options.path, O_RDWR);
    ck_assert_int_eq(pread(fd, &byte, 1, at), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, at), 1);
    close(fd);
}

/* Damages every `stride`th piece in turn, and the last, alone and then before other damage. */
static void expect_damage_to_be_named(size_t stride)
{
    static struct extent pieces[1024];
    size_t count = list_pieces(pieces, COUNT_OF(pieces));
    const struct extent *last = &pieces[count - 1];
    uint64_t seed = 3;
    for (size_t i = (count - 1) % stride; i < count; i += stride) {
        const struct extent *piece = &pieces[i];
        uint64_t offset = extent_start(piece) + test_random(&seed) % extent_bytes(piece);
        bool twice = i / stride % 2 && piece->arena_offset != last->arena_offset;
        char place[64];
        snprintf(place, sizeof place, "at offset %" PRIu64 " of \"kv\"", piece->object_offset);
        flip(piece, offset);
        if (twice)
            flip(last, extent_start(last));
        FAILS(read_from(0), CONCORDIA_DAMAGED, place);
        ck_assert_int_eq(found[offset], UNTOUCHED);
        flip(piece, offset);
        if (twice)
            flip(last, extent_start(last));
    }
    expect_read_from(0);
}

START_TEST(a_host_view_gets_the_sealed_bytes_or_the_first_damage_is_named)
{
    is_layered = _i % 3 == 1;
    if (!make_store(_i % HISTORIES, _i / HISTORIES))
        return;
    expect_read_from(7);
    expect_damage_to_be_named(_i == 0 ? 1 : 13);
    OK(concordia_close(store));
}
END_TEST

START_TEST(verifying_lists_all_the_damage)
{
    static struct extent pieces[1024];
    make_store(IN_ORDER, READER);
    size_t count = list_pieces(pieces, COUNT_OF(pieces));
    const size_t damaged[] = {count - 1, count / 2, 0};
    for (size_t i = 0; i <= COUNT_OF(damaged); i++) {
        struct verification result;
        OK(store_verify(&(struct store_request){options.path, .mode = STORE_READ}, NULL, &result));
        ck_assert_uint_eq(result.checked_bytes, BYTES);
        ck_assert_uint_eq(result.damage_count, i);
        ck_assert_uint_eq(result.good.epoch, i == 0);
        verification_free(&result);
        if (i < COUNT_OF(damaged))
            flip(&pieces[damaged[i]], extent_start(&pieces[damaged[i]]));
    }
    OK(concordia_close(store));
}
END_TEST

static _Atomic unsigned arrivals;

/* Tasks 0 and 1 run at once, and the later is the first to fail. */
static int fail_out_of_order(void *context, unsigned member, size_t number)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (member > 0 && !sigismember(&blocked, SIGINT))
        *(bool *)context = true;
    for (arrivals++; arrivals < 2;)
        clock_sleep(NS_PER_MS);
    if (number == 0)
        clock_sleep(20 * NS_PER_MS);
    error_set("task %zu", number);
    return number ? CONCORDIA_SYSTEM : CONCORDIA_DAMAGED;
}

START_TEST(a_team_works_at_once_takes_no_signals_and_fails_as_its_first_task)
{
    cpu_set_t allowed;
    ck_assert_int_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    struct team team = {0};
    team_grow(&team, SIZE_MAX);
    ck_assert_uint_eq(team.helpers + 1, min_u64(CPU_COUNT(&allowed), TEAM_MAX));
    bool takes_signals = false;
    if (team.helpers > 0)
        FAILS(team_run(&team, 100, fail_out_of_order, &takes_signals), CONCORDIA_DAMAGED, "task 0");
    else
        test_skip("a team needs two processors");
    ck_assert(!takes_signals && arrivals <= TEAM_MAX);
    team_dismiss(&team);
}
END_TEST

START_TEST(a_read_needs_no_thread_to_start)
{
    make_store(SHUFFLED, WRITER);
    pthread_attr_t hopeless;
    pthread_attr_init(&hopeless);
    pthread_attr_setstacksize(&hopeless, (size_t)1 << 60);
    ck_assert_int_eq(pthread_setattr_default_np(&hopeless), 0);
    struct team team = {0};
    team_grow(&team, TEAM_MAX);
    ck_assert_uint_eq(team.helpers, 0);
    team_dismiss(&team);
    expect_damage_to_be_named(50);
    OK(concordia_close(store));
}
END_TEST

static bool has_packed(void)
{
    return store->checkpoint.device->lane.flights[0].buffer.bytes > 0;
}

START_TEST(a_device_view_gets_the_sealed_bytes_or_the_first_damage_is_named)
{
    enum history history = _i / 2 % HISTORIES;
    enum role role = _i / 2 / HISTORIES;
    use_device(_i % 2);
    if (!make_store(history, role))
        return;
    expect_read_from(7);
    ck_assert(has_packed() == (history != IN_ORDER || role != WRITER));
    expect_damage_to_be_named(role == WRITER ? 37 : 101);
    OK(concordia_close(store));
}
END_TEST

/* Batches from the log and packed ones take turns, and runs begin at odd bytes. */
START_TEST(long_runs_may_lie_between_holes_and_short_ones)
{
    use_device(_i);
    make_store(IN_ORDER, WRITER);
    uint64_t seed = 4, cut = BYTES - 3 * MIB - 1;
    put(MIB + 3, 5, &seed);
    OK(concordia_truncate(store, "kv", cut));
    memset(expected + cut, 0, BYTES - cut);
    put(cut + MIB, MIB + 7, &seed);
    OK(concordia_truncate(store, "kv", BYTES));
    OK(commit_and_wait(store, 2, NULL));
    expect_read_from(0);
    expect_read_from(TOKENS / 2);
    OK(concordia_close(store));
}
END_TEST

static void *read_the_start(void *status)
{
    *(int *)status = concordia_read_view(
        store, "kv", 0, CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, &memory, 1, MIB, 1), stream);
    return NULL;
}

/* The cleaner needs the catalog's lock to move anything. */
START_TEST(bytes_stay_in_place_until_the_device_has_copied_them)
{
    use_device(false);
    make_store(IN_ORDER, WRITER);
    expect_read_from(0);
    struct store *log = store->checkpoint.store;
    struct latch latch = latch_make();
    latch_hold(latch, stream);
    pthread_t thread;
    int status;
    ck_assert_int_eq(pthread_create(&thread, NULL, read_the_start, &status), 0);
    while (log->activity->counters[COUNTER_RESTORED_BYTES] < BYTES + MIB)
        clock_sleep(NS_PER_MS);
    clock_sleep(50 * NS_PER_MS);
    ck_assert_int_eq(pthread_mutex_trylock(&log->catalog_lock), EBUSY);
    latch_release(latch);
    pthread_join(thread, NULL);
    OK(status);
    OK(concordia_close(store));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("large reads");
    TCase *host = test_case(suite, "host"), *device = test_case(suite, "device");
    tcase_add_loop_test(host, a_host_view_gets_the_sealed_bytes_or_the_first_damage_is_named, 0,
                        HISTORIES * ROLES);
    tcase_add_test(host, verifying_lists_all_the_damage);
    tcase_add_test(host, a_team_works_at_once_takes_no_signals_and_fails_as_its_first_task);
    tcase_add_test(host, a_read_needs_no_thread_to_start);
    tcase_add_loop_test(device, a_device_view_gets_the_sealed_bytes_or_the_first_damage_is_named, 0,
                        2 * HISTORIES * ROLES);
    tcase_add_loop_test(device, long_runs_may_lie_between_holes_and_short_ones, 0, 2);
    tcase_add_test(device, bytes_stay_in_place_until_the_device_has_copied_them);
    return suite;
}
