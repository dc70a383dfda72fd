/* What a standby restores, with this test as both its writer and its supervisor. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "recovery/board.h"
#include "store/medium/medium.h"
#include "tests/core/gpu.h"

#define MEDIA 3
#define ENTRY_BYTES 512
#define ENTRIES 512
#define UNTOUCHED 0xa5

typedef unsigned char image[ENTRIES][ENTRY_BYTES];

static struct shared {
    image restored;
    struct concordia_point point;
    atomic_bool has_returned;
    uint64_t followed, rolled_back;
} * shared;

static const char *path;
static struct board *board;
static int board_fd;
static image state;
static uint64_t seed;

static struct rank {
    struct concordia_group group;
    concordia_store *store;
    concordia_region *region;
} writer;

static bool use_medium(enum medium_kind kind)
{
    if (kind == MEDIUM_PMEM)
        setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", 1);
    path = kind == MEDIUM_DISK ? scratch_disk_path("store") : scratch_path("store");
    return path;
}

static void write_note(const char *text)
{
    OK(concordia_write(writer.store, "note", 0, text, strlen(text)));
    OK(commit_and_wait(writer.store, 1, NULL));
}

static void open_rank(struct rank *rank, struct concordia_view view, enum concordia_tracker tracker)
{
    struct concordia_options options = {.struct_size = sizeof options,
                                        .path = path,
                                        .identity = IDENTITY,
                                        .capacity = 2 * MIB,
                                        .group = rank->group.size ? &rank->group : NULL};
    OK(concordia_open(&options, &rank->store));
    rank->region = open_region(rank->store, "state", view, tracker, 0);
}

static struct concordia_view state_view(void)
{
    static const concordia_address base = (uintptr_t)state;
    return flat_view(CONCORDIA_MEMORY_HOST, &base, ENTRY_BYTES, ENTRIES);
}

static void start_writer(void)
{
    memset(state, UNTOUCHED, sizeof state);
    open_rank(&writer, state_view(), CONCORDIA_TRACK_DECLARED);
    OK(concordia_restore(writer.store, NULL, NULL));
}

/* The last entry is never written, so it stays as the program had it. */
static void write_step(uint64_t step)
{
    for (int i = 0; i < 24; i++) {
        uint64_t entry = test_random(&seed) % (ENTRIES - 1);
        fill_random(state[entry], ENTRY_BYTES, &seed);
        OK(concordia_mark(writer.region, entry, 1));
    }
    while (commit_and_wait(writer.store, step, NULL) != CONCORDIA_OK) {
        OK(concordia_acknowledge(writer.store, NULL));
        clock_sleep(NS_PER_MS);
    }
}

static pid_t start_standby(void (*run)(void))
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    board_fd = memfd_create("board", 0);
    ck_assert(ftruncate(board_fd, sizeof *board) == 0 && board_lock(board_fd, BOARD_SUPERVISOR));
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);
    board->version = BOARD_VERSION;
    board->stands_by = true;
    char board_path[64];
    snprintf(board_path, sizeof board_path, "/proc/%d/fd/%d", getpid(), board_fd);
    pid_t child = fork();
    if (child == 0) {
        setenv("CONCORDIA_BOARD", board_path, 1);
        raise(SIGSTOP); /* forked before the writer has threads, and let go once it has a store */
        memset(state, UNTOUCHED, sizeof state);
        run();
        _exit(EXIT_SUCCESS);
    }
    waitpid(child, NULL, WUNTRACED);
    return child;
}

static void await_readiness(pid_t standby)
{
    kill(standby, SIGCONT);
    while (!board->seats[0].is_ready)
        clock_sleep(NS_PER_MS);
}

static int take_over(pid_t standby)
{
    ck_assert(!shared->has_returned);
    OK(concordia_close(writer.store));
    board_promote(board);
    kill(standby, SIGCONT);
    return reap(standby);
}

static void finish(const struct rank *rank)
{
    shared->has_returned = true;
    shared->followed = counter(rank->store, "followed_bytes");
    shared->rolled_back = counter(rank->store, "rolled_back");
    ck_assert_uint_eq(counter(rank->store, "took_over"), 1);
    OK(commit_and_wait(rank->store, shared->point.step + 1, NULL));
    OK(concordia_close(rank->store));
}

static void restore_on_host(void)
{
    struct rank rank = {.group = writer.group};
    open_rank(&rank, state_view(), CONCORDIA_TRACK_DECLARED);
    OK(concordia_restore(rank.store, NULL, &shared->point));
    memcpy(shared->restored, state, sizeof state);
    finish(&rank);
}

static void restore_on_device(void)
{
    gpu_start("auto");
    concordia_address base = gpu_allocate(sizeof state);
    gpu_upload(base, state, sizeof state);
    struct rank rank = {0};
    open_rank(&rank, flat_view(CONCORDIA_MEMORY_DEVICE, &base, ENTRY_BYTES, ENTRIES),
              CONCORDIA_TRACK_HASHED);
    OK(concordia_restore(rank.store, stream, &shared->point));
    gpu_download(shared->restored, base, sizeof state);
    finish(&rank);
}

static void expect_restored(const image expected, uint64_t step)
{
    ck_assert_uint_eq(shared->point.step, step);
    ck_assert(memcmp(shared->restored, expected, sizeof(image)) == 0);
}

START_TEST(it_restores_the_last_epoch_however_far_it_fell_behind)
{
    if (!use_medium(_i % MEDIA))
        return;
    pid_t standby = start_standby(_i < MEDIA ? restore_on_host : restore_on_device);
    start_writer();
    write_step(1);
    await_readiness(standby);
    uint64_t step = 1;
    for (int spell = 0; spell < 4; spell++) {
        kill(standby, spell % 2 ? SIGSTOP : SIGCONT);
        for (int i = 0; i < 150; i++)
            write_step(++step);
        clock_sleep(20 * NS_PER_MS);
    }
    ck_assert_uint_gt(counter(writer.store, "journal_rewrites"), 0);
    ck_assert_uint_eq(counter(writer.store, "holds_expired"), 0);
    ck_assert_int_eq(take_over(standby), EXIT_SUCCESS);
    expect_restored(state, step);

    /* What the standby has sealed since follows on from that. */
    start_writer();
    ck_assert_uint_eq(sealed(writer.store).step, step + 1);
    expect_restored(state, step);
    OK(concordia_close(writer.store));
}
END_TEST

START_TEST(one_that_has_caught_up_has_little_left_to_read)
{
    use_medium(MEDIUM_MEMORY);
    pid_t standby = start_standby(restore_on_host);
    start_writer();
    for (uint64_t step = 1; step <= 40; step++)
        write_step(step);
    uint64_t live = counter(writer.store, "live_bytes");
    await_readiness(standby);
    ck_assert_int_eq(take_over(standby), EXIT_SUCCESS);
    ck_assert_uint_eq(shared->followed, live);
    expect_restored(state, 40);
}
END_TEST

static void look_first(void)
{
    concordia_store *store = open_store("store", 0);
    OK(concordia_read(store, "note", 0, shared->restored, 3));
    shared->has_returned = true;
    OK(concordia_close(store));
}

static void close_at_once(void)
{
    OK(concordia_close(open_store("store", 0)));
    shared->has_returned = true;
}

static void open_afresh(void)
{
    concordia_store *store;
    struct concordia_options options = store_options("store", MIB, CONCORDIA_OPEN_FRESH);
    OK(concordia_open(&options, &store));
    shared->has_returned = true;
}

START_TEST(it_gets_no_further_than_its_first_look)
{
    void (*const programs[])(void) = {look_first, close_at_once, open_afresh};
    use_medium(MEDIUM_MEMORY);
    pid_t standby = start_standby(programs[_i]);
    start_writer();
    write_note("old");
    await_readiness(standby);
    write_note("new");
    ck_assert_int_eq(take_over(standby), EXIT_SUCCESS);
    ck_assert(shared->has_returned);
    if (programs[_i] == look_first)
        ck_assert_mem_eq(shared->restored, "new", 3);
}
END_TEST

enum upset {
    CUT_SHORT,
    REPLACED,
    ORPHANED,
    UPSETS
};

START_TEST(it_leaves_rather_than_restore_what_the_store_no_longer_holds)
{
    use_medium(MEDIUM_MEMORY);
    pid_t standby = start_standby(restore_on_host);
    start_writer();
    write_step(1);
    await_readiness(standby);
    if (_i == CUT_SHORT) {
        OK(concordia_region_close(writer.region));
        OK(concordia_truncate(writer.store, "state", ENTRY_BYTES));
        OK(commit_and_wait(writer.store, 2, NULL));
    } else if (_i == REPLACED) {
        ck_assert_int_eq(unlink(path), 0);
    } else {
        close(board_fd);
    }
    ck_assert_int_eq(reap(standby), EX_TEMPFAIL);
    ck_assert(!shared->has_returned);
    OK(concordia_close(writer.store));
}
END_TEST

static void declare_nonsense(void)
{
    try_region(open_store("store", 0), "state", state_view(), 99, 0, NULL);
    shared->has_returned = true;
}

/* A program would run on unprotected after that, and so a second time. */
START_TEST(it_is_never_told_of_a_failure)
{
    use_medium(MEDIUM_MEMORY);
    pid_t standby = start_standby(declare_nonsense);
    start_writer();
    kill(standby, SIGCONT);
    ck_assert_int_eq(reap(standby), EX_TEMPFAIL);
    ck_assert(!shared->has_returned);
    OK(concordia_close(writer.store));
}
END_TEST

START_TEST(it_writes_nothing_while_the_old_writer_has_the_lock)
{
    use_medium(MEDIUM_MEMORY);
    pid_t standby = start_standby(restore_on_host);
    start_writer();
    await_readiness(standby);
    board_promote(board);
    for (uint64_t step = 1; step <= 20; step++) {
        clock_sleep(5 * NS_PER_MS);
        write_step(step);
    }
    ck_assert_int_eq(take_over(standby), EXIT_SUCCESS);
    expect_restored(state, 20);
}
END_TEST

/* The other rank of two: it commits steps when it is told to, and can be opened again. */
static concordia_store *open_peer(uint64_t flags)
{
    concordia_store *store;
    struct concordia_group group = {.struct_size = sizeof group, .rank = 1, .size = 2};
    struct concordia_options options = {.struct_size = sizeof options,
                                        .path = path,
                                        .identity = IDENTITY,
                                        .capacity = MIB,
                                        .flags = flags,
                                        .group = &group};
    OK(concordia_open(&options, &store));
    return store;
}

static void *open_first_peer(void *unused)
{
    (void)unused;
    return open_peer(0);
}

START_TEST(in_a_group_it_comes_back_at_the_cut_or_not_at_all)
{
    static image at_cut;
    bool goes_cold = _i;
    use_medium(MEDIUM_MEMORY);
    writer.group = (struct concordia_group){.struct_size = sizeof writer.group, .size = 2};
    pid_t standby = start_standby(restore_on_host);
    pthread_t thread;
    void *peer;
    ck_assert_int_eq(pthread_create(&thread, NULL, open_first_peer, NULL), 0);
    start_writer();
    pthread_join(thread, &peer);
    for (uint64_t step = 1; step <= 12; step++) {
        write_step(step);
        if (step <= 7)
            OK(commit_and_wait(peer, step, NULL));
        if (step == 7)
            memcpy(at_cut, state, sizeof state);
    }
    await_counter(writer.store, "cut_step", 7);
    await_readiness(standby);

    OK(concordia_close(peer));
    OK(concordia_close(writer.store));
    board_promote(board);
    peer = open_peer(goes_cold ? CONCORDIA_OPEN_FRESH : 0);
    ck_assert_int_eq(reap(standby), goes_cold ? EX_TEMPFAIL : EXIT_SUCCESS);
    ck_assert_uint_eq(sealed(peer).step, goes_cold ? 0 : 7);
    OK(concordia_close(peer));
    if (goes_cold)
        return;
    expect_restored(at_cut, 7);
    ck_assert_uint_eq(shared->rolled_back, 5);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("standby");
    TCase *tests = test_case(suite, "standby");
    tcase_add_loop_test(tests, it_restores_the_last_epoch_however_far_it_fell_behind, 0, 2 * MEDIA);
    tcase_add_test(tests, one_that_has_caught_up_has_little_left_to_read);
    tcase_add_loop_test(tests, it_gets_no_further_than_its_first_look, 0, 3);
    tcase_add_loop_test(tests, it_leaves_rather_than_restore_what_the_store_no_longer_holds, 0,
                        UPSETS);
    tcase_add_test(tests, it_is_never_told_of_a_failure);
    tcase_add_test(tests, it_writes_nothing_while_the_old_writer_has_the_lock);
    tcase_add_loop_test(tests, in_a_group_it_comes_back_at_the_cut_or_not_at_all, 0, 2);
    return suite;
}
