/* When device commits go wrong: nothing unsound is sealed, nothing found is lost, nothing hangs. */
#include "pkernel/lane.h"
#include "tests/core/subject.h"

static const char *const executors[] = {"resident", "inline"};

static void expect_void_and_acknowledge(concordia_ticket ticket, const char *words)
{
    FAILS(concordia_wait(subject.store, ticket, CONCORDIA_FOREVER), CONCORDIA_VOID, words);
    FAILS(subject_commit(NULL), CONCORDIA_VOID, "not acknowledged");
    OK(concordia_acknowledge(subject.store, NULL));
}

static void start_with_hang(const char *fault, enum concordia_tracker tracker)
{
    gpu_start("resident");
    gpu_disable_timeouts();
    setenv("CONCORDIA_FAULT", fault, 1);
    setenv("CONCORDIA_WATCHDOG_MS", "1000", 1);
    subject_open(tracker, 16, 8 * MIB);
}

START_TEST(the_watchdog_frees_the_stream_and_commits_go_on_inline)
{
    concordia_ticket hung, behind;
    start_with_hang("hang@2:100000", CONCORDIA_TRACK_DECLARED);
    subject_fill(stream, 1, 1, 1);
    OK(subject_commit(&hung));
    subject_fill(stream, 2, 1, 2);
    OK(subject_commit(&behind));
    CU(cuStreamSynchronize(stream));
    FAILS(concordia_wait(subject.store, hung, CONCORDIA_FOREVER), CONCORDIA_VOID, "no progress");
    expect_void_and_acknowledge(behind, "no progress");
    ck_assert_uint_eq(sealed(subject.store).epoch, 1);

    subject_fill(stream, 3, 1, 3);
    OK(subject_seal());
    ck_assert_uint_eq(counter(subject.store, "watchdog_trips"), 1);
    ck_assert_uint_eq(counter(subject.store, "inline_commits"), 1);
    ck_assert_uint_eq(counter(subject.store, "exits_watchdog"), 0);
    subject_close(); /* returns although the kernel is still there */
}
END_TEST

/* It wakes up and scans memory that has moved on, which must neither be sealed nor hide a change.
 */
START_TEST(an_executor_that_wakes_up_late_does_no_harm)
{
    concordia_ticket hung;
    start_with_hang("hang@2:3000", _i);
    subject_fill(stream, 1, 2, 1);
    OK(subject_commit(&hung));
    subject_fill(stream, 2, 2, 2);
    expect_void_and_acknowledge(hung, "no progress");

    int status = subject_seal();
    if (status != CONCORDIA_OK) {
        ck_assert_int_ne(_i, CONCORDIA_TRACK_DECLARED);
        FAILS(status, CONCORDIA_BUSY, "stuck");
        OK(concordia_acknowledge(subject.store, NULL));
    }
    await_counter(subject.store, "exits_watchdog", 1);
    uint64_t resident = counter(subject.store, "resident_commits");
    subject_fill(stream, 9, 1, 9);
    do
        OK(subject_seal());
    while (counter(subject.store, "resident_commits") == resident);
    ck_assert_uint_eq(counter(subject.store, "payload_bytes"), (16 + 4) * ENTRY);
    subject_close();
}
END_TEST

START_TEST(a_step_whose_kernel_faulted_is_not_sealed)
{
    gpu_start(executors[_i]);
    setenv("CONCORDIA_FAULT", "device-error@2", 1);
    subject_open(CONCORDIA_TRACK_HASHED, 16, 8 * MIB);
    CU(cuMemsetD8Async(subject.memory, 1, ENTRY, stream));
    OK(concordia_write(subject.store, "host state", 0, "x", 1));
    int status = subject_seal();
    ck_assert(status == CONCORDIA_VOID || status == CONCORDIA_DEVICE);
    ck_assert_ptr_nonnull(strstr(concordia_error(), "CUDA_ERROR_"));
    ck_assert_int_ne(cuStreamSynchronize(stream), CUDA_SUCCESS);
    ck_assert_uint_eq(sealed(subject.store).epoch, 1);

    OK(concordia_acknowledge(subject.store, NULL));
    ck_assert_int_ne(subject_seal(), CONCORDIA_OK);
    OK(concordia_acknowledge(subject.store, NULL));
    subject_close();
}
END_TEST

START_TEST(a_scan_that_outgrows_its_grant_says_what_it_needs_and_gets_it)
{
    concordia_ticket ticket;
    gpu_start(executors[_i % 2]);
    subject_open(_i / 2 ? CONCORDIA_TRACK_SHADOW : CONCORDIA_TRACK_HASHED, 1024, 3 * MIB);
    OK(concordia_keep(subject.store, 1)); /* so that no room comes back */
    subject_fill(stream, 100, 900, 1);
    OK(subject_commit(&ticket));
    expect_void_and_acknowledge(ticket, "needs 903.5 KiB");
    subject_fill(stream, 0, 3, 1); /* the program has gone on meanwhile */
    OK(subject_seal());
    subject_expect();

    /* With no such room left, the store keeps its last epoch. */
    CU(cuMemsetD8Async(subject.memory, 2, subject.bytes, stream));
    OK(subject_commit(&ticket));
    expect_void_and_acknowledge(ticket, "needs 1.0 MiB");
    FAILS(subject_commit(NULL), CONCORDIA_FULL, "the store is full");
    OK(concordia_acknowledge(subject.store, NULL));
    subject_close();
}
END_TEST

/* The device writes into segments that the cleaner has emptied, while it empties others. */
START_TEST(a_small_store_takes_a_device_region_for_ever)
{
    uint64_t seed = 1;
    gpu_start(executors[_i % 2]);
    subject_open(_i / 2 ? CONCORDIA_TRACK_HASHED : CONCORDIA_TRACK_DECLARED, 256, MIB);
    while (counter(subject.store, "payload_bytes") < 3 * MIB ||
           !counter(subject.store, "moved_bytes")) {
        for (int i = 0; i < 6; i++)
            subject_fill(stream, test_random(&seed) % 250, 6, (unsigned char)test_random(&seed));
        while (subject_seal() != CONCORDIA_OK)
            OK(concordia_acknowledge(subject.store, NULL));
        subject_expect();
    }
    subject_close();
}
END_TEST

START_TEST(a_device_mark_beyond_the_region_voids_the_epoch)
{
    concordia_ticket ticket;
    gpu_start(executors[_i]);
    CUdeviceptr marks = gpu_allocate(16);
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    CU(cuMemsetD8Async(subject.memory + 5 * ENTRY, 5, ENTRY, stream));
    memset(subject.expected + 5 * ENTRY, 5, ENTRY);
    gpu_upload(marks, (int64_t[]){5, 16}, 16);
    OK(concordia_mark_device(subject.region, marks, 2, 8));
    OK(subject_commit(&ticket));
    expect_void_and_acknowledge(ticket, "beyond its region");
    OK(subject_seal());
    subject_close();
}
END_TEST

START_TEST(too_many_commits_in_flight_are_refused_without_waiting)
{
    gpu_start(executors[_i]);
    struct latch latch = latch_make();
    gpu_disable_timeouts();
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    concordia_ticket last = 0;
    latch_hold(latch, stream);
    for (int i = 0; i < LANE_FLIGHTS; i++) {
        subject_fill(stream, i % 8, 1, i);
        OK(subject_commit(&last));
    }
    subject_fill(stream, 9, 1, 9);
    FAILS(subject_commit(NULL), CONCORDIA_BUSY, "64 commits");
    latch_release(latch);
    OK(concordia_wait(subject.store, last, CONCORDIA_FOREVER));
    OK(concordia_acknowledge(subject.store, NULL));
    OK(subject_seal());
    subject_close();
}
END_TEST

START_TEST(bad_device_arguments_are_refused_before_a_kernel_can_fault)
{
    gpu_start("inline");
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    subject_fill(stream, 1, 1, 1);
    struct concordia_view view =
        flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, 1 << 20);
    FAILS(concordia_write_view(subject.store, "v", 0, &view), CONCORDIA_INVALID,
          "not all allocated");
    view = flat_view(CONCORDIA_MEMORY_DEVICE, &(concordia_address){(uintptr_t)subject.expected},
                     ENTRY, 1);
    FAILS(try_region(subject.store, "v", view, CONCORDIA_TRACK_HASHED, 0, NULL), CONCORDIA_INVALID,
          "not all allocated");
    FAILS(concordia_mark_device(subject.region, 4096, 1, 4), CONCORDIA_INVALID, "array of marks");
    FAILS(concordia_mark_device(subject.region, subject.memory, 1, 2), CONCORDIA_INVALID, "4 or 8");

    CUgraph graph;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(subject_commit(NULL), CONCORDIA_INVALID, "being captured");
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphDestroy(graph));
    OK(subject_seal());
    subject_close();
}
END_TEST

START_TEST(a_device_view_needs_a_context_and_nvrtc)
{
    concordia_store *store = open_store("store", MIB);
    concordia_address base = 4096;
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &base, ENTRY, 1);
    FAILS(concordia_write_view(store, "v", 0, &view), CONCORDIA_INVALID, "no current CUDA context");

    setenv("CONCORDIA_NVRTC", scratch_path("missing"), 1);
    gpu_start("auto");
    base = gpu_allocate(ENTRY);
    open_region(store, "v", view, CONCORDIA_TRACK_HASHED, 0);
    FAILS(concordia_restore(store, stream, NULL), CONCORDIA_UNSUPPORTED, "CONCORDIA_NVRTC");
    OK(concordia_close(store));
}
END_TEST

START_TEST(device_marks_of_a_step_that_was_never_committed_are_not_lost)
{
    static unsigned char too_much[9 * MIB];
    gpu_start("inline");
    CUdeviceptr marks = gpu_allocate(4);
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    for (int32_t entry = 5; entry <= 6; entry++) {
        CU(cuMemsetD8Async(subject.memory + entry * ENTRY, entry, ENTRY, stream));
        memset(subject.expected + entry * ENTRY, entry, ENTRY);
        gpu_upload(marks, &entry, sizeof entry);
        OK(concordia_mark_device(subject.region, marks, 1, sizeof entry));
        if (entry == 6)
            OK(subject_seal());
        else if (_i)
            FAILS(concordia_commit(subject.store, 0, &stream, 1, NULL), CONCORDIA_INVALID, "step");
        else
            FAILS(concordia_write(subject.store, "a", 0, too_much, sizeof too_much), CONCORDIA_FULL,
                  "full");
        OK(concordia_acknowledge(subject.store, NULL));
    }
    subject_close();
}
END_TEST

START_TEST(device_marks_get_all_the_room_there_is)
{
    static int32_t entries[600];
    gpu_start("inline");
    CUdeviceptr marks = gpu_allocate(sizeof entries);
    subject_open(CONCORDIA_TRACK_DECLARED, 1024, 2 * MIB);
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        entries[i] = (int32_t)i;
    gpu_upload(marks, entries, sizeof entries);
    OK(concordia_mark_device(subject.region, marks, COUNT_OF(entries), sizeof *entries));
    OK(subject_seal());
    subject_close();
}
END_TEST

START_TEST(a_lane_full_of_scans_does_not_fill_the_store)
{
    gpu_start("inline");
    struct latch latch = latch_make();
    subject_open(CONCORDIA_TRACK_HASHED, 1024, 16 * MIB);
    concordia_ticket last = 0;
    latch_hold(latch, stream);
    for (int i = 0; i < LANE_FLIGHTS; i++) {
        subject_fill(stream, i, 1, 1);
        OK(concordia_write(subject.store, "state", 0, &i, sizeof i));
        OK(subject_commit(&last));
    }
    latch_release(latch);
    OK(concordia_wait(subject.store, last, CONCORDIA_FOREVER));
    subject_close();
}
END_TEST

START_TEST(a_new_store_does_not_wait_for_an_executor_that_an_old_one_left_stuck)
{
    start_with_hang("hang@2:600000", CONCORDIA_TRACK_DECLARED);
    OK(concordia_mark(subject.region, 0, 1));
    FAILS(subject_seal(), CONCORDIA_VOID, "no progress");
    OK(concordia_acknowledge(subject.store, NULL));
    subject_close();

    concordia_store *store = open_store("store", 0);
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, 16);
    FAILS(try_region(store, "region", view, CONCORDIA_TRACK_DECLARED, 0, NULL), CONCORDIA_BUSY,
          "stuck");
    OK(concordia_close(store));
}
END_TEST

static CUresult forbid_copy(void *target, CUdeviceptr source, size_t bytes, CUstream in)
{
    (void)target, (void)source, (void)bytes, (void)in;
    ck_abort_msg("a commit went through the inbox, which a stuck applier may still read");
    return CUDA_SUCCESS;
}

/* An operator that never returns keeps the executor from the recovery task queued behind it. */
START_TEST(no_restore_runs_while_a_cancelled_one_could_still_overwrite_it)
{
    concordia_executor *executor;
    uint32_t slot;
    start_with_hang("", CONCORDIA_TRACK_DECLARED);
    struct latch latch = latch_make();
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, 16);
    OK(concordia_executor_open(&executor));
    OK(concordia_operator_define(executor, "block",
                                 "__device__ void block(const void *a) { while (!**(volatile "
                                 "unsigned **)a) __nanosleep(100000); }",
                                 &slot));

    /* Two batches, so that the retry below finds a buffer ready and gets as far as its launch. */
    CUdeviceptr large = gpu_allocate(2 * STAGING_BYTES);
    OK(concordia_truncate(subject.store, "hole", 2 * STAGING_BYTES));
    for (uint64_t at = 0; at < 9000; at += 3) /* several batches of runs */
        OK(concordia_write(subject.store, "crumbs", at, "x", 1));
    OK(subject_seal());
    OK(concordia_read_view(subject.store, "hole", 0,
                           CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, &large, 1, STAGING_BYTES, 2),
                           stream));
    OK(concordia_task_submit(executor, slot, &latch.address, sizeof latch.address, NULL));

    const struct gates *gates = &((const struct executor *)executor)->gates;
    uint32_t gate = gates->next;
    concordia_region *crumbs = open_region(
        subject.store, "crumbs", flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, 16),
        CONCORDIA_TRACK_DECLARED, 0);
    FAILS(concordia_restore(subject.store, stream, NULL), CONCORDIA_DEVICE, "no progress");
    ck_assert_uint_eq(gates->next, gate + 1); /* no second batch was queued behind the first */
    OK(concordia_region_close(crumbs));
    FAILS(concordia_read_view(subject.store, "region", 0, &view, stream), CONCORDIA_BUSY,
          "stuck in a restore");
    cu.MemcpyDtoHAsync = forbid_copy;
    OK(concordia_write_view(subject.store, "large", 0,
                            CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, &large, 1, MIB, 1)));
    OK(subject_seal());
    latch_release(latch);
    await_counter(subject.store, "exits_watchdog", 1);
    subject_fill(stream, 0, 16, 0);
    OK(concordia_read_view(subject.store, "region", 0, &view, stream));
    OK(subject_seal());
    concordia_executor_close(executor);
    subject_close();
}
END_TEST

static PFN_cuLaunchKernel_v4000 real_launch;

static CUresult fail_one_launch(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned a,
                                unsigned b, unsigned c, unsigned shared, CUstream in,
                                void **parameters, void **extra)
{
    (void)function, (void)x, (void)y, (void)z, (void)a, (void)b, (void)c, (void)shared, (void)in;
    (void)parameters, (void)extra;
    cu.LaunchKernel = real_launch;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

START_TEST(a_launch_that_fails_is_not_taken_for_a_dead_gpu)
{
    gpu_start(executors[_i]);
    subject_open(CONCORDIA_TRACK_HASHED, 16, 8 * MIB);
    gpu_allocate(ENTRY); /* parks, so that the next commit has to launch something */
    real_launch = cu.LaunchKernel;
    cu.LaunchKernel = fail_one_launch;
    subject_fill(stream, 1, 1, 1);
    if (_i) {
        FAILS(subject_seal(), CONCORDIA_DEVICE, "OUT_OF_MEMORY");
        OK(concordia_acknowledge(subject.store, NULL));
    }
    OK(subject_seal());
    ck_assert(cu.LaunchKernel == real_launch);
    subject_fill(stream, 2, 1, 2);
    OK(subject_seal());
    ck_assert_uint_eq(counter(subject.store, "resident_commits"), _i ? 0 : 2);
    subject_close();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = test_case(suite, "faults");
    tcase_add_test(tests, the_watchdog_frees_the_stream_and_commits_go_on_inline);
    tcase_add_loop_test(tests, an_executor_that_wakes_up_late_does_no_harm,
                        CONCORDIA_TRACK_DECLARED, CONCORDIA_TRACK_SHADOW + 1);
    tcase_add_loop_test(tests, a_step_whose_kernel_faulted_is_not_sealed, 0, 2);
    tcase_add_loop_test(tests, a_scan_that_outgrows_its_grant_says_what_it_needs_and_gets_it, 0, 4);
    tcase_add_loop_test(tests, a_small_store_takes_a_device_region_for_ever, 0, 4);
    tcase_add_loop_test(tests, a_device_mark_beyond_the_region_voids_the_epoch, 0, 2);
    tcase_add_loop_test(tests, too_many_commits_in_flight_are_refused_without_waiting, 0, 2);
    tcase_add_test(tests, bad_device_arguments_are_refused_before_a_kernel_can_fault);
    tcase_add_test(tests, a_device_view_needs_a_context_and_nvrtc);
    tcase_add_loop_test(tests, device_marks_of_a_step_that_was_never_committed_are_not_lost, 0, 2);
    tcase_add_test(tests, device_marks_get_all_the_room_there_is);
    tcase_add_test(tests, a_lane_full_of_scans_does_not_fill_the_store);
    tcase_add_test(tests, a_new_store_does_not_wait_for_an_executor_that_an_old_one_left_stuck);
    tcase_add_test(tests, no_restore_runs_while_a_cancelled_one_could_still_overwrite_it);
    tcase_add_loop_test(tests, a_launch_that_fails_is_not_taken_for_a_dead_gpu, 0, 2);
    return suite;
}
