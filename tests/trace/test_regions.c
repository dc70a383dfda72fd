/* Traced regions through the API, and the audit of them and of declared ones. */
#include <dlfcn.h>
#include <unistd.h>

#include "tests/trace/harness.h"

static const char *const executors[] = {"inline", "resident"};

static void start_on(const char *executor)
{
    setenv("CONCORDIA_EXECUTOR", executor, 1);
    gpu_start();
    traced_open();
}

START_TEST(only_the_granules_that_changed_are_logged)
{
    start_on(executors[_i]);
    for (uint32_t round = 1; round <= 3; round++) {
        uint64_t before = counter(traced.store, "payload_bytes");
        poke(traced.memory, round);
        poke(traced.memory + 2 * MIB + 4, 0); /* as it was */
        poke(traced.memory + TRACED_BYTES - 4, round);
        expect_traced();
        ck_assert_uint_eq(counter(traced.store, "payload_bytes") - before, 2 * CARD);
    }
    expect_said(NULL, 0);
}
END_TEST

/* That is the point of tracing, and what lets every other test here fail. */
START_TEST(memory_under_no_card_is_not_read)
{
    start_on(executors[_i]);
    poke(traced.memory + MIB, 1);
    expect_traced();
    uint64_t before = counter(traced.store, "payload_bytes");
    write_unseen(traced.memory + MIB, 2, 4);
    OK(commit_and_wait(traced.store, ++traced.step, gpu.stream));
    ck_assert_uint_eq(counter(traced.store, "payload_bytes"), before);
}
END_TEST

START_TEST(hashes_stay_current_between_traced_and_opaque_epochs)
{
    start_on(executors[_i]);
    for (int round = 0; round < 2; round++) {
        poke(traced.memory, 7);
        expect_traced();
        launch(kernel("hidden"), gpu.stream, traced.memory, 0);
        expect_hashed("the kernel hidden (it calls through a pointer");
    }
}
END_TEST

/* Rows of 100 bytes from an odd address, so that stores straddle granules and granules cards. */
#define ROW 100
#define ROWS 3
#define BASES 2
#define ENTRIES 640
#define BLOCK_ENTRIES 16
#define ENTRY_STRIDE 772
#define ROW_STRIDE 252
#define BLOCK_STRIDE (BLOCK_ENTRIES * ENTRY_STRIDE + 4000)

START_TEST(a_scattered_view_follows_random_writes)
{
    start_on(executors[_i]);
    int32_t blocks[ENTRIES / BLOCK_ENTRIES];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = (int32_t)(i * 7 % COUNT_OF(blocks));
    size_t offsets[BASES] = {MIB + 2, 1};
    concordia_address bases[BASES] = {traced.memory + offsets[0], traced.memory + offsets[1]};
    struct concordia_view view =
        *CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, bases, BASES, ROW, ENTRIES);
    view.entry_stride = ENTRY_STRIDE;
    view.dims[0].count = ROWS;
    view.dims[0].stride = ROW_STRIDE;
    view.block_entries = BLOCK_ENTRIES;
    view.block_stride = BLOCK_STRIDE;
    view.blocks = blocks;
    open_region(traced.store, "scattered", view, CONCORDIA_TRACK_TRACED, 256);
    OK(concordia_restore(traced.store, gpu.stream, NULL));

    static char expected[ENTRIES][BASES][ROWS][ROW];
    uint64_t seed = _i;
    for (int epoch = 0; epoch < 12; epoch++) {
        for (int i = 0; i < 30; i++) {
            size_t word = test_random(&seed) % (COUNT_OF(blocks) * BLOCK_STRIDE / 4);
            poke(traced.memory + i % 2 * MIB + 4 * word, test_random(&seed));
        }
        expect_traced();
        const char *memory = download(traced.memory, TRACED_BYTES);
        for (size_t row = 0; row < (size_t)ENTRIES * BASES * ROWS; row++) {
            size_t entry = row / ROWS / BASES, base = row / ROWS % BASES;
            memcpy(expected[entry][base][row % ROWS],
                   memory + offsets[base] + (size_t)blocks[entry / BLOCK_ENTRIES] * BLOCK_STRIDE +
                       entry % BLOCK_ENTRIES * ENTRY_STRIDE + row % ROWS * ROW_STRIDE,
                   ROW);
        }
        expect_object(traced.store, "scattered", expected, sizeof expected);
    }
}
END_TEST

/* Tensors that are each head-major, over many zones, so that one write leaves most of them alone.
 */
START_TEST(a_lone_write_is_found_in_any_row_of_a_large_view)
{
    enum {
        TOKENS = 2001,
        HEADS = 3,
        HEAD = 96,
        TENSOR = HEADS * 2016 * HEAD
    };
    static uint32_t expected[TOKENS][BASES][HEADS][HEAD / 4];
    start_on(executors[_i % 2]);
    concordia_address bases[BASES] = {traced.memory + MIB + 4, traced.memory};
    struct concordia_view view =
        *CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, bases, BASES, HEAD, TOKENS);
    view.dims[0].count = HEADS;
    view.dims[0].stride = TENSOR / HEADS;
    view.block_entries = _i / 2 ? 16 : 0;
    view.block_stride = view.block_entries * HEAD;
    open_region(traced.store, "large", view, CONCORDIA_TRACK_TRACED, 256);
    OK(concordia_restore(traced.store, gpu.stream, NULL));
    expect_traced();

    /* The first and last tokens, and those on either side of a zone's end. */
    static const size_t tokens[] = {0, 454, 455, 456, 910, 911, 1365, 1366, 1820, 1821, 2000};
    for (uint32_t i = 0; i < COUNT_OF(tokens); i++) {
        size_t base = i % BASES, head = i % HEADS, word = i % 4 < 2 ? 0 : HEAD / 4 - 1;
        expected[tokens[i]][base][head][word] = i + 1;
        poke(bases[base] + head * (TENSOR / HEADS) + tokens[i] * HEAD + 4 * word, i + 1);
        expect_traced();
        expect_object(traced.store, "large", expected, sizeof expected);
    }
}
END_TEST

static concordia_region *trace_more(concordia_store *store, CUdeviceptr memory)
{
    concordia_region *region =
        open_region(store, "more", flat_view(CONCORDIA_MEMORY_DEVICE, &memory, 2 * CARD, 1),
                    CONCORDIA_TRACK_TRACED, CARD);
    OK(concordia_restore(store, gpu.stream, NULL));
    return region;
}

START_TEST(regions_come_and_go_after_the_module_is_loaded)
{
    start_on("inline");
    for (uint32_t round = 1; round <= 3; round++) {
        CUdeviceptr memory = zeros(2 * CARD);
        concordia_region *region = trace_more(traced.store, memory);
        for (uint32_t epoch = 0; epoch < 2; epoch++) {
            poke(memory + CARD, round * 10 + epoch);
            poke(traced.memory, round * 10 + epoch);
            expect_traced();
            expect_object(traced.store, "more", download(memory, 2 * CARD), 2 * CARD);
        }
        OK(concordia_region_close(region));
        CU(cuMemFree(memory));
    }
}
END_TEST

START_TEST(a_new_process_restores_and_traces_on)
{
    pid_t child = fork();
    if (child == 0) {
        start_on("inline");
        poke(traced.memory + CARD, 5);
        expect_traced();
        _exit(0);
    }
    ck_assert_int_eq(reap(child), 0);
    traced.step = 2;
    start_on("inline");
    ck_assert_uint_eq(*(const uint32_t *)download(traced.memory + CARD, 4), 5);
    ck_assert_uint_eq(counter(traced.store, "payload_bytes"), 0);
    poke(traced.memory + CARD, 0);
    expect_traced();
}
END_TEST

START_TEST(a_second_store_hashes_and_takes_no_marks_from_the_first)
{
    start_on("inline");
    concordia_store *second = open_store("second", 0);
    trace_more(second, traced.memory);
    for (uint32_t step = 1; step <= 2; step++) {
        poke(traced.memory, step);
        OK(commit_and_wait(second, step, gpu.stream));
        expect_object(second, "more", download(traced.memory, 2 * CARD), 2 * CARD);
        expect_traced();
    }
    ck_assert_str_eq(activity_of("second").opaque_reason, "another store is tracing this context");
}
END_TEST

START_TEST(what_a_failed_epoch_found_is_sent_again)
{
    start_on(executors[_i]);
    CUdeviceptr array = zeros(4);
    concordia_region *declared =
        open_region(traced.store, "declared", flat_view(CONCORDIA_MEMORY_DEVICE, &array, 4, 1),
                    CONCORDIA_TRACK_DECLARED, 0);
    OK(concordia_restore(traced.store, gpu.stream, NULL));
    poke(traced.memory, 1);
    CU(cuMemsetD8Async(traced.memory + MIB, 1, 1, gpu.stream));
    poke(array, 99); /* an entry that it does not have */
    OK(concordia_mark_device(declared, array, 1, 4));
    ck_assert_int_ne(commit_and_wait(traced.store, ++traced.step, gpu.stream), CONCORDIA_OK);
    OK(concordia_acknowledge(traced.store, NULL));
    expect_hashed("the epoch before was void");
    expect_traced();
}
END_TEST

START_TEST(a_read_into_a_traced_region_is_a_write)
{
    start_on("inline");
    CUdeviceptr target = traced.memory + MIB;
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &target, 4, 1);
    OK(concordia_write(traced.store, "word", 0, "abcd", 4));
    expect_traced();
    OK(concordia_read_view(traced.store, "word", 0, &view, gpu.stream));
    expect_traced();
}
END_TEST

START_TEST(memory_that_the_host_can_write_is_hashed)
{
    gpu_start();
    void *host;
    if (_i) {
        CU(cuMemAllocManaged(&traced.memory, TRACED_BYTES, CU_MEM_ATTACH_GLOBAL));
    } else {
        CU(cuMemAllocHost(&host, TRACED_BYTES));
        traced.memory = (uintptr_t)host;
    }
    traced_open();
    *(uint32_t *)traced.memory ^= 1;
    expect_hashed("memory that the host or another process can write");
    FAILS(try_region(traced.store, "host", flat_view(CONCORDIA_MEMORY_HOST, &traced.memory, 4, 1),
                     CONCORDIA_TRACK_TRACED, 0, NULL),
          CONCORDIA_INVALID, "only device memory can be traced");
}
END_TEST

START_TEST(a_call_that_is_not_hooked_ends_tracing)
{
    start_on("inline");
    CUresult (*stranger)(void *) = dlsym(RTLD_DEFAULT, "cuGraphicsUnregisterResource");
    expect_traced();
    ck_assert_int_ne(stranger(NULL), CUDA_SUCCESS);
    for (unsigned char value = 1; value <= 2; value++) {
        write_unseen(traced.memory, value, 1);
        expect_hashed("the program called cuGraphicsUnregisterResource, which is not hooked");
    }
    expect_said("from now on, traced regions are hashed", 1);
}
END_TEST

START_TEST(without_the_preload_library_a_traced_region_is_hashed)
{
    start_on("inline");
    poke(traced.memory, 1);
    expect_hashed("the preload library is not loaded");
}
END_TEST

START_TEST(the_audit_voids_an_epoch_that_tracing_got_wrong)
{
    setenv("CONCORDIA_AUDIT", "1", 1);
    start_on(executors[_i]);
    poke(traced.memory, 1);
    expect_traced();
    ck_assert_uint_eq(counter(traced.store, "audited_epochs"), 1);
    expect_said(NULL, 0);

    write_unseen(traced.memory + MIB + 2, 1, CARD);
    FAILS(commit_and_wait(traced.store, ++traced.step, gpu.stream), CONCORDIA_VOID, "audit");
    ck_assert_uint_eq(counter(traced.store, "audit_misses"), 2);
    expect_said("2 granules of \"memory\" had changed with no traced write; the first is the 4096 "
                "bytes at offset 1048576",
                1);
    OK(concordia_acknowledge(traced.store, NULL));
    expect_hashed("void");
}
END_TEST

START_TEST(the_audit_reports_an_entry_that_was_not_marked)
{
    static char host[4][1000];
    setenv("CONCORDIA_AUDIT", "1", 1);
    gpu_start();
    concordia_address base = _i ? zeros(sizeof host) : (uintptr_t)host;
    concordia_store *store = open_store(STORE, 0);
    concordia_region *region =
        open_region(store, "rows",
                    flat_view(_i ? CONCORDIA_MEMORY_DEVICE : CONCORDIA_MEMORY_HOST, &base, 1000, 4),
                    CONCORDIA_TRACK_DECLARED, 0);
    OK(concordia_restore(store, gpu.stream, NULL));
    for (uint64_t step = 1; step <= 3; step++) {
        for (size_t entry = 1; entry <= 2; entry++)
            if (_i)
                poke(base + entry * 1000, step);
            else
                host[entry][0] = (char)step;
        OK(concordia_mark(region, 1, step == 2 ? 1 : 2));
        OK(commit_and_wait(store, step, gpu.stream));
        ck_assert_uint_eq(counter(store, "audit_misses"), step >= 2);
    }
    expect_said("by step 2, 1 granule of \"rows\" had changed without being marked; the first is "
                "the 1000 bytes at offset 2000",
                1);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_strict_audit_ends_the_program)
{
    setenv("CONCORDIA_AUDIT", "1", 1);
    setenv("CONCORDIA_STRICT", "1", 1);
    start_on("inline");
    write_unseen(traced.memory, 1, 1);
    commit_and_wait(traced.store, ++traced.step, gpu.stream);
    _exit(0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("regions");
    if (!getenv("LD_PRELOAD")) {
        tcase_add_test(test_case(suite, "alone"),
                       without_the_preload_library_a_traced_region_is_hashed);
        return suite;
    }
    TCase *tests = test_case(suite, "traced");
    tcase_add_loop_test(tests, only_the_granules_that_changed_are_logged, 0, 2);
    tcase_add_loop_test(tests, memory_under_no_card_is_not_read, 0, 2);
    tcase_add_loop_test(tests, hashes_stay_current_between_traced_and_opaque_epochs, 0, 2);
    tcase_add_loop_test(tests, a_scattered_view_follows_random_writes, 0, 2);
    tcase_add_loop_test(tests, a_lone_write_is_found_in_any_row_of_a_large_view, 0, 4);
    tcase_add_test(tests, regions_come_and_go_after_the_module_is_loaded);
    tcase_add_test(tests, a_new_process_restores_and_traces_on);
    tcase_add_test(tests, a_second_store_hashes_and_takes_no_marks_from_the_first);
    tcase_add_loop_test(tests, what_a_failed_epoch_found_is_sent_again, 0, 2);
    tcase_add_test(tests, a_read_into_a_traced_region_is_a_write);
    tcase_add_loop_test(tests, memory_that_the_host_can_write_is_hashed, 0, 2);
    tcase_add_test(tests, a_call_that_is_not_hooked_ends_tracing);
    tests = test_case(suite, "audit");
    tcase_add_loop_test(tests, the_audit_voids_an_epoch_that_tracing_got_wrong, 0, 2);
    tcase_add_loop_test(tests, the_audit_reports_an_entry_that_was_not_marked, 0, 2);
    tcase_add_exit_test(tests, a_strict_audit_ends_the_program, 1);
    return suite;
}
