/* What a commit asks of the driver on each route, and the routes that only some commits take. */
#include "base/clock.h"
#include "pkernel/lane.h"
#include "tests/core/subject.h"

#define LARGE_ENTRIES (2 * MIB / ENTRY)

static struct driver real;
static struct calls {
    unsigned launches, gates, copies, events;
} calls;
static struct latch copy_latch;

static CUresult count_launch(CUfunction function, unsigned x, unsigned y, unsigned z,
                             unsigned width, unsigned height, unsigned depth, unsigned shared,
                             CUstream in, void **parameters, void **extra)
{
    calls.launches++;
    return real.LaunchKernel(function, x, y, z, width, height, depth, shared, in, parameters,
                             extra);
}

static CUresult count_gate(CUstream in, unsigned count, CUstreamBatchMemOpParams *batch,
                           unsigned flags)
{
    calls.gates++;
    return real.StreamBatchMemOp(in, count, batch, flags);
}

static CUresult count_copy(void *target, CUdeviceptr source, size_t bytes, CUstream in)
{
    if (calls.copies++ == 0 && copy_latch.word)
        latch_hold(copy_latch, in);
    return real.MemcpyDtoHAsync(target, source, bytes, in);
}

static CUresult count_event(CUevent event, CUstream in)
{
    calls.events++;
    return real.EventRecord(event, in);
}

static void start(const char *executor, enum concordia_tracker tracker, size_t entries)
{
    gpu_start(executor);
    gpu_disable_timeouts();
    subject_open(tracker, entries, 64 * MIB);
    real = cu;
    cu.LaunchKernel = count_launch;
    cu.StreamBatchMemOp = count_gate;
    cu.MemcpyDtoHAsync = count_copy;
    cu.EventRecord = count_event;
}

static const struct {
    const char *executor;
    enum concordia_tracker tracker;
    struct calls calls;
} tokens[] = {
    {"resident", CONCORDIA_TRACK_DECLARED, {.gates = 1, .events = 1}},
    {"resident", CONCORDIA_TRACK_HASHED, {.gates = 1, .events = 1}},
    {"inline", CONCORDIA_TRACK_DECLARED, {.launches = 1, .events = 1}},
    {"inline", CONCORDIA_TRACK_HASHED, {.launches = 2, .events = 1}},
};

START_TEST(a_token_takes_this_few_calls)
{
    start(tokens[_i].executor, tokens[_i].tracker, 512);
    subject_fill(stream, 100, 300, 7);
    OK(subject_seal());
    ck_assert_mem_eq(&calls, &tokens[_i].calls, sizeof calls);
    subject_close();
}
END_TEST

static void expect_epoch(uint64_t epoch, const void *bytes)
{
    concordia_store *reader;
    OK(concordia_open(
        &(struct concordia_options){sizeof(struct concordia_options), .path = scratch_path("store"),
                                    .flags = CONCORDIA_OPEN_READ_ONLY, .epoch = epoch},
        &reader));
    expect_object(reader, "region", bytes, subject.bytes);
    OK(concordia_close(reader));
}

START_TEST(the_stream_runs_on_while_a_large_delta_is_copied_and_the_next_waits_its_turn)
{
    start("inline", CONCORDIA_TRACK_DECLARED, LARGE_ENTRIES);
    struct latch latch = latch_make();
    OK(concordia_keep(subject.store, 1));
    unsigned char *first = malloc(subject.bytes);
    fill_random(first, subject.bytes, &(uint64_t){9});
    gpu_upload(subject.memory, first, subject.bytes);
    OK(concordia_mark(subject.region, 0, LARGE_ENTRIES));

    concordia_ticket ticket;
    copy_latch = latch;
    OK(subject_commit(&ticket));
    ck_assert_uint_ge(calls.copies, 1);
    CU(cuStreamSynchronize(stream));
    subject_fill(stream, 0, LARGE_ENTRIES, 2);
    OK(subject_commit(NULL));
    FAILS(concordia_wait(subject.store, ticket, 300), CONCORDIA_TIMEOUT, "in flight");
    latch_release(latch);
    subject_expect();
    expect_epoch(2, first);
    free(first);
    subject_close();
}
END_TEST

START_TEST(auto_tries_both_executors_and_sends_the_resident_one_away)
{
    parking_announce();
    start("auto", CONCORDIA_TRACK_DECLARED, 16);
    while (counter(subject.store, "exits_for_inline") < 2 ||
           counter(subject.store, "resident_commits") == 0) {
        subject_fill(stream, subject.step % 16, 1, subject.step);
        OK(subject_seal());
    }
    ck_assert_uint_ge(counter(subject.store, "inline_commits"), CHOOSER_SAMPLES);
    ck_assert_uint_eq(counter(subject.store, "voided"), 0);
    subject_close();
}
END_TEST

START_TEST(a_drills_hang_finds_the_resident_executor_while_auto_prefers_inline)
{
    struct executor *executor;
    parking_announce();
    gpu_start("auto");
    gpu_disable_timeouts();
    setenv("CONCORDIA_FAULT", "hang@3:1", 1);
    subject_open(CONCORDIA_TRACK_DECLARED, 16, 64 * MIB);
    OK(executor_acquire(&executor));
    executor->chooser = (struct chooser){.term_left = UINT32_MAX};
    executor_release(executor);

    uint64_t before = counter(subject.store, "resident_commits");
    for (int i = 0; i < 1000 && counter(subject.store, "resident_commits") == before; i++) {
        subject_fill(stream, 0, 1, i);
        OK(subject_seal());
        clock_sleep(10 * NS_PER_MS);
    }
    subject_fill(stream, 1, 1, 1);
    OK(subject_seal());
    ck_assert_uint_eq(counter(subject.store, "resident_commits"), before + 1);
    subject_close();
}
END_TEST

START_TEST(a_shape_that_finds_the_table_full_is_still_scanned)
{
    start("inline", CONCORDIA_TRACK_DECLARED, 16);
    struct executor *executor;
    OK(executor_acquire(&executor));
    ck_assert(!executor->has_any_scan);
    while (executor->handlers.shape_count < HANDLER_SHAPES_MAX)
        executor->handlers.shapes[executor->handlers.shape_count++] = executor->handlers.shapes[0];
    executor_release(executor);

    open_region(subject.store, "late",
                flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, 16),
                CONCORDIA_TRACK_HASHED, 0);
    OK(concordia_restore(subject.store, stream, NULL));
    for (int value = 1; value <= 2; value++) {
        subject_fill(stream, 5, 1, value);
        OK(subject_seal());
        expect_object(subject.store, "late", subject.expected, subject.bytes);
    }
    subject_close();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("routes");
    TCase *tests = test_case(suite, "routes");
    tcase_add_loop_test(tests, a_token_takes_this_few_calls, 0, COUNT_OF(tokens));
    tcase_add_test(tests,
                   the_stream_runs_on_while_a_large_delta_is_copied_and_the_next_waits_its_turn);
    tcase_add_test(tests, auto_tries_both_executors_and_sends_the_resident_one_away);
    tcase_add_test(tests, a_drills_hang_finds_the_resident_executor_while_auto_prefers_inline);
    tcase_add_test(tests, a_shape_that_finds_the_table_full_is_still_scanned);
    return suite;
}
