/* What a store holds of a program's memory, and that the rest comes back without it. */
#include <sys/mman.h>

#include "base/hash.h"
#include "store/store.h"
#include "tests/replay/lives.h"

#define STEPS 8
#define SEGMENT (2 * MIB)

/* As a caching allocator packs tensors: small and large, off the granules, beside activations. */
static void packs_its_weights(void)
{
    static const size_t sizes[] = {300, 512, 70000, 12, 4096, 5000, 1000000};
    static char contents[1000000];
    CUdeviceptr segment, at;
    CU(cuMemAlloc(&segment, SEGMENT));
    at = segment;
    for (uint64_t i = 0, seed = 1; i < COUNT_OF(sizes); at += round_up(sizes[i++], 512)) {
        fill_random(contents, sizes[i], &seed);
        CU(cuMemcpyHtoD(at, contents, sizes[i]));
        CU(cuCtxSynchronize());
    }
    CU(cuMemsetD8(segment + SEGMENT - CARD, 1, BYTES));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", NULL, segment + SEGMENT - CARD, segment + step * BYTES, 0);
        tell_memory(segment + SEGMENT - CARD, BYTES);
    }
}

static uint64_t logged_bytes_of(const char *name)
{
    struct store *store;
    struct object_facts facts;
    OK(store_open(&(struct store_request){scratch_path(STORE), .mode = STORE_READ}, &store));
    OK(store_stat(store, name, &facts));
    store_close(store, true);
    return facts.live_bytes;
}

START_TEST(the_store_holds_nothing_that_was_only_uploaded)
{
    if (_i)
        setenv("CONCORDIA_TRACE", "off", 1);
    expect_resumable(packs_its_weights);
    ck_assert_uint_eq(logged_bytes_of("allocation/1"), CARD);
    ck_assert_uint_eq(logged_bytes_of("variable/1/own_address"), 0);
}
END_TEST

/* Each of these ends in bytes that an earlier upload or commit had, or that none had. */
static void goes_back_to_old_bytes(void)
{
    static uint32_t first[CARD / 4], second[CARD / 4];
    CUdeviceptr memory = uploaded(3 * CARD, 1), spare = uploaded(CARD, 2);
    memset(first, 1, CARD);
    memset(second, 2, CARD);
    for (size_t at = 0; at < 3 * CARD; at += CARD)
        CU(cuMemcpyHtoD(memory + at, first, CARD));
    CU(cuMemsetD8(memory, 3, CARD));
    tell_memory(spare, 4);
    CU(cuMemcpyHtoD(memory, second, CARD));
    CU(cuMemcpyHtoD(memory + CARD, second, CARD));
    CU(cuMemsetD8(memory + CARD, 1, CARD));
    CU(cuMemcpyHtoD(memory + 2 * CARD + 8, second, 8));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", NULL, spare, memory + step % 3 * CARD, step);
        tell_memory(spare, BYTES);
    }
    tell_memory(memory, 3 * CARD);
}

START_TEST(an_upload_never_hides_what_the_device_wrote)
{
    expect_resumable(goes_back_to_old_bytes);
}
END_TEST

static void stores_pointers(void)
{
    CUdeviceptr state = uploaded(CARD, 1), in = uploaded(CARD, 2), table = uploaded(CARD, 3), back;
    CU(cuMemFree(uploaded(5 * MIB, 4)));
    run_kernel("link", NULL, table, in + BYTES, 0);
    CU(cuMemcpyDtoH(&back, table, sizeof back));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("follow", NULL, state, table, back == in + BYTES);
        tell_memory(state, BYTES);
    }
}

static void tells_an_address(void)
{
    tell(uploaded(4, 1));
}

START_TEST(with_fixed_addresses_pointers_come_back_right)
{
    setenv("CONCORDIA_ADDRESSES", "fixed", 1);
    setenv("SOFTGPU_WINDOW", "0x400000000000", 1);
    ck_assert_int_eq(live(tells_an_address, TO_THE_END), 0);
    expect_said(NULL, 0);
    ck_assert_uint_eq(last_output().digest, hash64(&(uint64_t){0x400000000000}, 8, 0));
    expect_resumable(stores_pointers);
}
END_TEST

static uint64_t *weights; /* shared by the lives */

static void has_weights_that_look_like_addresses(void)
{
    static _Alignas(4096) char page[4096];
    CUdeviceptr state = uploaded(CARD, 1), on_device = uploaded(MIB, 2);
    if (!is_restart()) {
        CU(cuMemHostRegister(page, sizeof page, 0));
        weights[700] = state;
        weights[70000] = (uintptr_t)page;
    }
    CU(cuMemcpyHtoD(on_device, weights, MIB));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", NULL, state, on_device, step);
        tell_memory(state, BYTES);
    }
}

START_TEST(data_that_looks_like_an_address_in_one_life_is_still_the_same_data)
{
    weights = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect_resumable(has_weights_that_look_like_addresses);
}
END_TEST

#define BUFFERS 4
#define BUFFER_BYTES (5 * CARD + 100)
#define OPERATIONS 400

static uint64_t program_seed;

/* A model of the device, against which the program checks all that it reads back. */
static struct buffer {
    CUdeviceptr address;
    unsigned char bytes[BUFFER_BYTES];
    bool is_known[BUFFER_BYTES];
} buffers[BUFFERS];

struct stretch {
    struct buffer *buffer;
    size_t offset;
};

/* Often whole granules, since those are treated apart. */
static struct stretch choose(uint64_t *random, size_t length, size_t alignment)
{
    size_t offset = test_random(random) % (BUFFER_BYTES - length + 1);
    alignment = test_random(random) % 2 ? CARD : alignment;
    return (struct stretch){&buffers[test_random(random) % BUFFERS], offset - offset % alignment};
}

static CUdeviceptr address_of(struct stretch at)
{
    return at.buffer->address + at.offset;
}

static void model_write(struct stretch to, const void *bytes, size_t length)
{
    memmove(to.buffer->bytes + to.offset, bytes, length);
    memset(to.buffer->is_known + to.offset, true, length);
}

static void reallocate(struct buffer *buffer, bool from_pool)
{
    if (buffer->address)
        CU(cuMemFreeAsync(buffer->address, gpu.stream));
    CU(from_pool ? cuMemAllocAsync(&buffer->address, BUFFER_BYTES, gpu.stream)
                 : cuMemAlloc(&buffer->address, BUFFER_BYTES));
    memset(buffer->is_known, false, BUFFER_BYTES);
}

static void mix_in_model(struct stretch out, uint32_t word)
{
    uint32_t words[WORDS];
    memcpy(words, out.buffer->bytes + out.offset, BYTES);
    for (int i = 0; i < WORDS; i++)
        words[i] = words[i] * 32 + word;
    bool is_known = !memchr(out.buffer->is_known + out.offset, false, BYTES);
    model_write(out, words, BYTES);
    memset(out.buffer->is_known + out.offset, is_known, BYTES);
}

static void check(const struct buffer *buffer, unsigned char *host)
{
    CU(cuMemcpyDtoHAsync(host, buffer->address, BUFFER_BYTES, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    size_t at = 0;
    while (at < BUFFER_BYTES && (!buffer->is_known[at] || host[at] == buffer->bytes[at]))
        at++;
    ck_assert_msg(at == BUFFER_BYTES, "byte %zu of buffer %td is wrong", at, buffer - buffers);
    tell(0);
}

/* With only three values, memory keeps returning to bytes that it has had before. */
static void operate(uint64_t *random, unsigned char *host)
{
    static unsigned char bytes[BUFFER_BYTES];
    static const size_t lengths[] = {1, 40, CARD, CARD, 2 * CARD, 2 * CARD + 9, BUFFER_BYTES};
    size_t length = lengths[test_random(random) % COUNT_OF(lengths)];
    uint64_t kind = test_random(random) % 20, value = test_random(random) % 3;
    struct stretch to = choose(random, length, 1), from = choose(random, length, 1);
    memset(bytes, (int)value, length);
    if (kind < 8) {
        CU(cuMemcpyHtoDAsync(address_of(to), bytes, length, gpu.stream));
        model_write(to, bytes, length);
    } else if (kind < 10) {
        CU(cuMemsetD8Async(address_of(to), value, length, gpu.stream));
        model_write(to, bytes, length);
    } else if (kind < 11 && to.buffer != from.buffer) {
        CU(cuMemcpyDtoDAsync(address_of(to), address_of(from), length, gpu.stream));
        model_write(to, from.buffer->bytes + from.offset, length);
        memcpy(to.buffer->is_known + to.offset, from.buffer->is_known + from.offset, length);
    } else if (kind < 14) {
        to = choose(random, BYTES, 4);
        run_kernel("mix", gpu.stream, address_of(to), address_of(to), value);
        mix_in_model(to, value);
    } else if (kind < 16) {
        reallocate(to.buffer, value == 0);
    } else {
        check(to.buffer, host);
    }
}

static void acts_at_random(void)
{
    uint64_t random = program_seed;
    unsigned char *host = pinned(BUFFER_BYTES);
    for (int i = 0; i < BUFFERS; i++)
        reallocate(&buffers[i], false);
    for (int i = 0; i < OPERATIONS; i++)
        operate(&random, host);
    for (int i = 0; i < BUFFERS; i++)
        check(&buffers[i], host);
}

START_TEST(a_random_program_reads_back_what_it_should)
{
    uint64_t random = program_seed = _i + 1;
    setenv("CONCORDIA_TRACE", _i % 2 ? "off" : "auto", 1);
    setenv("CONCORDIA_EVERY", _i % 3 == 2 ? "3" : "1", 1);
    unsigned lives = 0;
    for (unsigned crash = 2; live(acts_at_random, crash) == KILLED;
         crash += test_random(&random) % 14)
        expect_said("resumed at step", lives++ > 0);
    expect_said("resumed at step", 1);
    ck_assert_uint_eq(activity_of(STORE).note.ending, ENDING_CLEAN);
    ck_assert_uint_gt(lives, 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("memory");
    TCase *tests = test_case(suite, "memory");
    tcase_add_loop_test(tests, the_store_holds_nothing_that_was_only_uploaded, 0, 2);
    tcase_add_test(tests, an_upload_never_hides_what_the_device_wrote);
    tcase_add_test(tests, with_fixed_addresses_pointers_come_back_right);
    tcase_add_test(tests, data_that_looks_like_an_address_in_one_life_is_still_the_same_data);
    tcase_add_loop_test(tests, a_random_program_reads_back_what_it_should, 0,
                        6 * (int)test_rounds());
    return suite;
}
