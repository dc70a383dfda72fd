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
    OK(subject_seal());
    ck_assert_uint_eq(counter(subject.store, "resident_commits"), resident + 1);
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
    subject_fill(stream, 100, 900, 1);
    OK(subject_commit(&ticket));
    expect_void_and_acknowledge(ticket, "needs 903.5 KiB");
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

Suite *test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = test_case(suite, "faults");
    tcase_add_test(tests, the_watchdog_frees_the_stream_and_commits_go_on_inline);
    tcase_add_loop_test(tests, an_executor_that_wakes_up_late_does_no_harm,
                        CONCORDIA_TRACK_DECLARED, CONCORDIA_TRACK_SHADOW + 1);
    tcase_add_loop_test(tests, a_step_whose_kernel_faulted_is_not_sealed, 0, 2);
    tcase_add_loop_test(tests, a_scan_that_outgrows_its_grant_says_what_it_needs_and_gets_it, 0, 4);
    tcase_add_loop_test(tests, a_device_mark_beyond_the_region_voids_the_epoch, 0, 2);
    tcase_add_loop_test(tests, too_many_commits_in_flight_are_refused_without_waiting, 0, 2);
    tcase_add_test(tests, bad_device_arguments_are_refused_before_a_kernel_can_fault);
    tcase_add_test(tests, a_device_view_needs_a_context_and_nvrtc);
    return suite;
}
