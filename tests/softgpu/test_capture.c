/* Stream capture: what it records, and what ruins it. */
#include <pthread.h>

#include "tests/softgpu/harness.h"

static CUcontext context;
static CUstream stream, side;
static CUevent event;
static CUgraph graph;
static CUdeviceptr memory;
static CUfunction increment;

static void set_up(void)
{
    context = start_context();
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    OK(cuEventCreate(&event, 0));
    side = new_stream();
    memory = new_zeros(8);
    increment = kernel("increment");
}

static CUstreamCaptureStatus status_of(CUstream which)
{
    CUstreamCaptureStatus status;

    OK(cuStreamIsCapturing(which, &status));
    return status;
}

static void order(CUstream first, CUstream then)
{
    OK(cuEventRecord(event, first));
    OK(cuStreamWaitEvent(then, event, 0));
}

START_TEST(captured_work_runs_only_when_launched)
{
    CUgraphExec executable;

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch(increment, 1, 1, stream, ARGUMENTS(&memory)));
    order(stream, side);
    ck_assert_int_eq(status_of(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(cuMemcpyDtoDAsync(memory + 4, memory, 4, side));
    order(side, stream);
    OK(launch(increment, 1, 1, stream, ARGUMENTS(&memory)));
    OK(cuStreamEndCapture(stream, &graph));
    ck_assert_int_eq(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
    ck_assert_uint_eq(read_word(memory), 0);

    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    for (int i = 0; i < 3; i++)
        OK(cuGraphLaunch(executable, side));
    ck_assert_uint_eq(read_word(memory), 6);
    ck_assert_uint_eq(read_word(memory + 4), 5);
    OK(cuGraphExecDestroy(executable));
    FAILS(cuGraphLaunch(executable, side), INVALID_VALUE);
}
END_TEST

enum {
    BREACHES = 8
};

static void break_a_rule(int which)
{
    CUevent earlier;

    switch (which) {
    case 0:
        FAILS(cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED);
        break;
    case 1:
        FAILS(cuStreamQuery(stream), STREAM_CAPTURE_UNSUPPORTED);
        break;
    case 2:
        FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
        break;
    case 3:
        OK(cuEventRecord(event, stream));
        FAILS(cuEventQuery(event), CAPTURED_EVENT);
        break;
    case 4:
        FAILS(launch(increment, 1, 1, NULL, ARGUMENTS(&memory)), STREAM_CAPTURE_IMPLICIT);
        break;
    case 5:
        FAILS(cuMemcpyHtoD(memory, &which, 4), STREAM_CAPTURE_IMPLICIT);
        break;
    case 6:
        OK(cuEventCreate(&earlier, 0));
        OK(cuEventRecord(earlier, side));
        FAILS(cuStreamWaitEvent(stream, earlier, 0), STREAM_CAPTURE_ISOLATION);
        break;
    default:
        order(stream, side);
        FAILS(cuStreamEndCapture(side, &graph), STREAM_CAPTURE_UNMATCHED);
    }
}

START_TEST(a_breach_ruins_even_a_relaxed_capture)
{
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    break_a_rule(_i);
    ck_assert_int_eq(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    FAILS(cuMemsetD8Async(memory, 1, 4, stream), STREAM_CAPTURE_INVALIDATED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
    ck_assert_uint_eq(read_word(memory), 0);
}
END_TEST

START_TEST(asking_about_the_legacy_stream_is_harmless)
{
    CUstreamCaptureStatus status;

    FAILS(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuStreamIsCapturing(NULL, &status), STREAM_CAPTURE_IMPLICIT);
    OK(cuStreamEndCapture(stream, &graph));
}
END_TEST

START_TEST(a_forked_stream_must_be_joined)
{
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    order(stream, side);
    OK(launch(increment, 1, 1, side, ARGUMENTS(&memory)));
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_UNJOINED);
}
END_TEST

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

static const struct attempt {
    CUstreamCaptureMode capture, caller;
    bool same_thread, allowed;
} attempts[] = {
    {GLOBAL, GLOBAL, true, false},  {GLOBAL, GLOBAL, false, false}, {GLOBAL, LOCAL, false, true},
    {GLOBAL, RELAXED, false, true}, {GLOBAL, RELAXED, true, true},  {LOCAL, GLOBAL, true, false},
    {LOCAL, GLOBAL, false, true},   {RELAXED, GLOBAL, true, true},
};

static void *try_to_allocate(void *argument)
{
    const struct attempt *attempt = argument;
    CUstreamCaptureMode mode = attempt->caller;

    OK(cuCtxSetCurrent(context));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    ck_assert_int_eq(mode, GLOBAL);
    ck_assert_int_eq(cuMemAlloc(&memory, 4),
                     attempt->allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return NULL;
}

START_TEST(the_modes_decide_who_may_allocate)
{
    struct attempt attempt = attempts[_i];
    pthread_t thread;

    OK(cuStreamBeginCapture(stream, attempt.capture));
    if (attempt.same_thread)
        try_to_allocate(&attempt);
    else
        ck_assert(!pthread_create(&thread, NULL, try_to_allocate, &attempt) &&
                  !pthread_join(thread, NULL));
    ck_assert_int_eq(cuStreamEndCapture(stream, &graph),
                     attempt.allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu capture");
    TCase *tests = test_case(suite, "capture");

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, captured_work_runs_only_when_launched);
    tcase_add_loop_test(tests, a_breach_ruins_even_a_relaxed_capture, 0, BREACHES);
    tcase_add_test(tests, asking_about_the_legacy_stream_is_harmless);
    tcase_add_test(tests, a_forked_stream_must_be_joined);
    tcase_add_loop_test(tests, the_modes_decide_who_may_allocate, 0, COUNT_OF(attempts));
    return suite;
}
