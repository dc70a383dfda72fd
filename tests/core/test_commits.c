/* Device commits: their place in stream order, the route they take, and the executor's life. */
#include <pthread.h>
#include <unistd.h>

#include "pkernel/lane.h"
#include "tests/core/subject.h"

static const char *const executors[] = {"resident", "inline"};

static uint64_t count(const char *name)
{
    return counter(subject.store, name);
}

static void start(const char *executor, enum concordia_tracker tracker, size_t entries)
{
    gpu_start(executor);
    gpu_disable_timeouts();
    subject_open(tracker, entries, 64 * MIB);
}

/* As if the resident executor had won a trial, for good. */
static void open_with_resident_chosen(enum concordia_tracker tracker)
{
    struct executor *executor;
    parking_announce();
    subject_open(tracker, 16, 64 * MIB);
    OK(executor_acquire(&executor));
    executor->chooser.term_left = UINT32_MAX;
    executor_release(executor);
}

static void seal_a_change(void)
{
    subject_fill(stream, subject.step % 8, 1, subject.step);
    OK(subject_seal());
}

START_TEST(a_commit_holds_the_earlier_work_of_every_stream_and_none_of_the_later)
{
    gpu_start(executors[_i]);
    CUstream streams[] = {stream, gpu_stream()};
    struct latch latch = latch_make();
    gpu_disable_timeouts();
    subject_open(CONCORDIA_TRACK_HASHED, 16, 8 * MIB);

    for (int held = 0; held < 2; held++) {
        concordia_ticket ticket;
        latch_hold(latch, streams[held]);
        subject_fill(streams[0], 0, 1, 10 + held);
        subject_fill(streams[1], 1, 1, 20 + held);
        OK(concordia_commit(subject.store, ++subject.step, streams, 2, &ticket));
        CU(cuMemsetD8Async(subject.memory, 99, ENTRY, streams[0]));
        CU(cuMemsetD8Async(subject.memory + ENTRY, 99, ENTRY, streams[1]));
        FAILS(concordia_wait(subject.store, ticket, 20), CONCORDIA_TIMEOUT, "in flight");
        latch_release(latch);
        subject_expect();
    }
    ck_assert_uint_eq(count(_i ? "resident_commits" : "inline_commits"), 0);
    subject_close();
}
END_TEST

START_TEST(a_commit_follows_the_last_one_on_another_stream)
{
    gpu_start(executors[_i]);
    CUstream other = gpu_stream();
    struct latch latch = latch_make();
    gpu_disable_timeouts();
    subject_open(CONCORDIA_TRACK_SHADOW, 16, 8 * MIB);

    latch_hold(latch, stream);
    subject_fill(stream, 0, 1, 1);
    OK(subject_commit(NULL));
    OK(concordia_commit(subject.store, ++subject.step, &other, 1, NULL));
    subject_fill(other, 0, 1,
                 2); /* would be in the first commit, had the second not waited for it */
    usleep(200000);  /* time for that stream to run, were it free to */
    ck_assert_int_eq(cuStreamQuery(other), CUDA_ERROR_NOT_READY);
    latch_release(latch);
    memset(subject.expected, 1, ENTRY);
    subject_close();
}
END_TEST

START_TEST(the_executor_stays_for_a_thousand_commits_and_leaves_only_for_parks)
{
    start("resident", CONCORDIA_TRACK_DECLARED, 16);
    for (int i = 1; i < 1000; i++) {
        if (i % 250 == 0)
            gpu_allocate(ENTRY);
        seal_a_change();
    }
    ck_assert_uint_eq(count("resident_commits"), 1000);
    ck_assert_uint_eq(count("exits_parked"), 3);
    ck_assert_uint_eq(count("executor_launches"), 4);
    subject_close();
}
END_TEST

START_TEST(the_driver_leaves_when_idle_so_an_unparked_call_only_stalls)
{
    gpu_start("resident");
    setenv("CONCORDIA_LIFETIME_MS", "600000", 1);
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    CU(cuCtxSynchronize());
    ck_assert_uint_eq(count("exits_idle"), count("executor_launches"));
    ck_assert_uint_ge(count("exits_idle"), 1);
    seal_a_change();
    subject_close();
}
END_TEST

START_TEST(a_queued_gate_outlasts_idleness_a_park_and_the_lifetime)
{
    gpu_start("resident");
    struct latch latch = latch_make();
    setenv("CONCORDIA_IDLE_MS", "50", 1);
    setenv("CONCORDIA_LIFETIME_MS", "100", 1);
    setenv("CONCORDIA_WATCHDOG_MS", "600000", 1);
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);

    /* The executor may be leaving just as a commit comes, which then goes inline. */
    for (uint64_t before = count("resident_commits"); count("resident_commits") == before;) {
        concordia_ticket ticket;
        latch_hold(latch, stream);
        subject_fill(stream, 3, 1, subject.step);
        OK(subject_commit(&ticket));
        uint64_t launches = count("executor_launches");
        parking_begin();
        FAILS(concordia_wait(subject.store, ticket, 300), CONCORDIA_TIMEOUT, "in flight");
        latch_release(latch);
        OK(concordia_wait(subject.store, ticket, CONCORDIA_FOREVER));
        parking_end();
        ck_assert_uint_eq(count("executor_launches"), launches);
    }
    subject_close();
}
END_TEST

START_TEST(commits_flow_across_the_ends_of_lifetimes)
{
    gpu_start("auto");
    gpu_disable_timeouts();
    setenv("CONCORDIA_LIFETIME_MS", "20", 1);
    open_with_resident_chosen(CONCORDIA_TRACK_HASHED);
    while (count("exits_lifetime") < 10 || count("resident_commits") < 10)
        seal_a_change();
    ck_assert_uint_ge(count("inline_commits"), 1);
    ck_assert_uint_eq(count("voided") + count("exits_idle") + count("exits_parked"), 0);
    subject_close();
}
END_TEST

static atomic_bool disturbing;

static void *disturb(void *context)
{
    CU(cuCtxSetCurrent(context));
    while (disturbing) {
        parking_begin();
        CU(cuCtxSynchronize());
        parking_end();
        usleep(2000);
    }
    return NULL;
}

/* With no timeout to rescue it, a gate that the executor waits for in vain would hang this. */
START_TEST(commits_and_another_threads_waiting_calls_do_not_deadlock)
{
    CUcontext context;
    pthread_t thread;
    start("resident", CONCORDIA_TRACK_DECLARED, 16);
    CU(cuCtxGetCurrent(&context));
    disturbing = true;
    ck_assert_int_eq(pthread_create(&thread, NULL, disturb, context), 0);
    while (count("exits_parked") < 100)
        seal_a_change();
    disturbing = false;
    pthread_join(thread, NULL);
    subject_close();
}
END_TEST

START_TEST(inline_is_the_fallback)
{
    if (_i == 1)
        setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    if (_i == 2)
        parking_forbid_residence();
    if (_i == 3) {
        parking_announce();
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    }
    start(_i == 0 || _i == 3 ? "auto" : "resident", CONCORDIA_TRACK_DECLARED, 16);
    for (int i = 0; i < 5; i++)
        seal_a_change();
    ck_assert_uint_eq(count("inline_commits"), 6);
    ck_assert_uint_eq(count("executor_launches"), 0);
    subject_close();
}
END_TEST

START_TEST(a_delta_too_large_for_staging_goes_inline_and_comes_back)
{
    const size_t entries = 2 * STAGING_BYTES / ENTRY + 77;
    start("resident", CONCORDIA_TRACK_DECLARED, entries);
    ck_assert_uint_eq(count("inline_commits"), 1);
    fill_random(subject.expected, subject.bytes, &(uint64_t){3});
    gpu_upload(subject.memory, subject.expected, subject.bytes);
    OK(concordia_mark(subject.region, 0, entries));
    OK(subject_seal());

    /* So many runs need a plan of their own size. */
    for (size_t entry = 0; entry < 5000; entry += 2)
        subject_fill(stream, entry, 1, entry / 2);
    OK(subject_seal());
    ck_assert_uint_eq(count("resident_commits"), 1);

    unsigned char *restored = malloc(subject.bytes);
    CUdeviceptr elsewhere = gpu_allocate(subject.bytes);
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &elsewhere, ENTRY, entries);
    OK(concordia_read_view(subject.store, "region", 0, &view, stream));
    gpu_download(restored, elsewhere, subject.bytes);
    ck_assert_int_eq(memcmp(restored, subject.expected, subject.bytes), 0);
    free(restored);
    subject_close();
}
END_TEST

START_TEST(holes_read_as_zeros_and_many_small_pieces_arrive)
{
    static unsigned char wanted[60000], found[sizeof wanted];
    start(executors[_i], CONCORDIA_TRACK_DECLARED, sizeof wanted / ENTRY + 1);
    for (size_t at = 5; at < sizeof wanted - 50; at += 37) {
        memset(wanted + at, (int)at, 9);
        OK(concordia_write(subject.store, "sparse", at, wanted + at, 9));
    }
    OK(concordia_truncate(subject.store, "sparse", sizeof wanted));
    OK(subject_seal());

    CUdeviceptr target = gpu_allocate(sizeof wanted);
    CU(cuMemsetD8Async(target, 0xff, sizeof wanted, stream));
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &target, 1, sizeof wanted);
    OK(concordia_read_view(subject.store, "sparse", 0, &view, stream));
    gpu_download(found, target, sizeof found);
    ck_assert_int_eq(memcmp(found, wanted, sizeof wanted), 0);

    /* As a region, the same object leaves its holes alone, and takes more than one batch. */
    CU(cuMemsetD8Async(target, 0, sizeof wanted, stream));
    open_region(subject.store, "sparse", view, CONCORDIA_TRACK_DECLARED, 0);
    OK(concordia_restore(subject.store, stream, NULL));
    gpu_download(found, target, sizeof found);
    ck_assert_int_eq(memcmp(found, wanted, sizeof wanted), 0);
    subject_close();
}
END_TEST

START_TEST(a_store_on_disk_gets_its_deltas_through_the_cpu)
{
    char folder[] = "/var/tmp/concordia-test-XXXXXX", path[64];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(symlink(folder, scratch_path("disk")), 0);
    snprintf(path, sizeof path, "%s/store", folder);
    concordia_store *store = open_store("disk/store", 8 * MIB);
    ck_assert(unlink(path) == 0 && rmdir(folder) == 0);

    static unsigned char wanted[300 * ENTRY];
    gpu_start(executors[_i]);
    CUdeviceptr memory = gpu_allocate(sizeof wanted);
    concordia_region *region =
        open_region(store, "region", flat_view(CONCORDIA_MEMORY_DEVICE, &memory, ENTRY, 300),
                    CONCORDIA_TRACK_HASHED, 0);
    OK(concordia_restore(store, stream, NULL));
    for (uint64_t step = 1, seed = 5; step <= 3; step++) {
        fill_random(wanted + step * 5000, 70000, &seed);
        gpu_upload(memory, wanted, sizeof wanted);
        OK(commit_and_wait(store, step, stream));
        expect_object(store, "region", wanted, sizeof wanted);
    }
    /* So large that inline it takes the copy engine. */
    static unsigned char large[2 * MIB];
    CUdeviceptr source = gpu_allocate(sizeof large);
    fill_random(large, sizeof large, &(uint64_t){6});
    gpu_upload(source, large, sizeof large);
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_DEVICE, &source, sizeof large, 1);
    OK(concordia_write_view(store, "large", 0, &view));
    OK(concordia_region_close(region));
    OK(commit_and_wait(store, 4, stream));
    expect_object(store, "large", large, sizeof large);
    if (counter(store, "bounced_bytes") == 0)
        test_skip("/var/tmp is in memory, so the GPU wrote to the store directly");
    else
        ck_assert_uint_eq(counter(store, "bounced_bytes"), counter(store, "payload_bytes"));
    OK(concordia_close(store));
}
END_TEST

START_TEST(one_stores_queued_gate_does_not_hold_up_another)
{
    gpu_start("resident");
    CUstream other_stream = gpu_stream();
    struct latch latch = latch_make();
    CUdeviceptr memory = gpu_allocate(ENTRY);
    gpu_disable_timeouts();
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 8 * MIB);
    concordia_store *other = open_store("other", MIB);
    concordia_region *region =
        open_region(other, "r", flat_view(CONCORDIA_MEMORY_DEVICE, &memory, ENTRY, 1),
                    CONCORDIA_TRACK_DECLARED, 0);
    OK(concordia_restore(other, other_stream, NULL));
    seal_a_change();

    latch_hold(latch, stream);
    subject_fill(stream, 0, 1, 77);
    OK(subject_commit(NULL));
    OK(concordia_mark(region, 0, 1));
    OK(commit_and_wait(other, 1, other_stream));
    latch_release(latch);
    OK(concordia_close(other));
    subject_close();
}
END_TEST

/* Longer than the executor waits for a doorbell, unless it is parked. */
START_TEST(a_very_long_step_is_sealed)
{
    concordia_ticket ticket;
    gpu_start("auto");
    struct latch latch = latch_make();
    gpu_disable_timeouts();
    open_with_resident_chosen(CONCORDIA_TRACK_DECLARED);
    while (count("resident_commits") == 0)
        seal_a_change();

    latch_hold(latch, stream);
    subject_fill(stream, 0, 1, 77);
    OK(subject_commit(&ticket));
    if (_i) {
        parking_begin();
        sleep(11);
    } else {
        await_counter(subject.store, "exits_lifetime", 1);
    }
    latch_release(latch);
    OK(concordia_wait(subject.store, ticket, CONCORDIA_FOREVER));
    if (_i) {
        parking_end();
    } else {
        uint64_t resident = count("resident_commits");
        for (int i = 0; i < 20; i++)
            seal_a_change();
        ck_assert_uint_eq(count("resident_commits"), resident);
    }
    subject_close();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("commits");
    TCase *tests = test_case(suite, "commits");
    tcase_add_loop_test(
        tests, a_commit_holds_the_earlier_work_of_every_stream_and_none_of_the_later, 0, 2);
    tcase_add_loop_test(tests, a_commit_follows_the_last_one_on_another_stream, 0, 2);
    tcase_add_test(tests, the_executor_stays_for_a_thousand_commits_and_leaves_only_for_parks);
    tcase_add_test(tests, the_driver_leaves_when_idle_so_an_unparked_call_only_stalls);
    tcase_add_test(tests, a_queued_gate_outlasts_idleness_a_park_and_the_lifetime);
    tcase_add_test(tests, commits_flow_across_the_ends_of_lifetimes);
    tcase_add_test(tests, commits_and_another_threads_waiting_calls_do_not_deadlock);
    tcase_add_loop_test(tests, inline_is_the_fallback, 0, 4);
    tcase_add_test(tests, one_stores_queued_gate_does_not_hold_up_another);
    tcase_add_loop_test(tests, a_very_long_step_is_sealed, 0, 2);
    tcase_add_test(tests, a_delta_too_large_for_staging_goes_inline_and_comes_back);
    tcase_add_loop_test(tests, holes_read_as_zeros_and_many_small_pieces_arrive, 0, 2);
    tcase_add_loop_test(tests, a_store_on_disk_gets_its_deltas_through_the_cpu, 0, 2);
    return suite;
}
