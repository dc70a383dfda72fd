/* A program that is paused and resumed. The test is both the program and the operator. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/driver.h"
#include "tests/trace/harness.h"

#define NEVER_MS UINT32_MAX
#define A_WHILE (60 * NS_PER_MS) /* for something that is wrongly free to move to do so */

static enum pause_state ask(bool paused, uint32_t grace_ms)
{
    enum pause_state state;
    OK(store_ask_for_pause(scratch_path(STORE), paused, grace_ms, NEVER, &state));
    return state;
}

static CUdeviceptr start(void)
{
    setenv("CONCORDIA_EVERY", "1000000", 1);
    gpu_start();
    return zeros(4);
}

static struct {
    _Atomic uint32_t rounds, stop, sum;
} * words;

static void make_words(void)
{
    CU(cuMemAllocHost((void **)&words, sizeof *words));
    words->rounds = words->stop = words->sum = 0;
}

static void start_spinning(const char *name)
{
    uint32_t unused = 0;
    make_words();
    CU(cuLaunchKernel(kernel(name), 1, 1, 1, *name == 'b' ? 64 : 1, 1, 1, 0, gpu.stream,
                      ARGUMENTS(&words, &unused), NULL));
    while (words->rounds == 0)
        cuStreamQuery(gpu.stream);
}

static void expect_still(void)
{
    clock_sleep(A_WHILE);
    uint32_t rounds = words->rounds;
    clock_sleep(A_WHILE);
    ck_assert_uint_eq(words->rounds, rounds);
}

static void await_motion(void)
{
    for (uint32_t rounds = words->rounds; words->rounds == rounds;)
        clock_sleep(NS_PER_MS);
}

START_TEST(a_long_kernel_is_held_and_released_with_the_same_result)
{
    start();
    start_spinning(_i ? "barrier" : "loop");
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(ask(true, 0), PAUSE_HELD);
        expect_still();
        ck_assert_uint_eq(activity_of(STORE).counters[COUNTER_COMMITS], 1);
        ck_assert_int_eq(ask(false, 0), PAUSE_RUNNING);
        await_motion();
    }
    words->stop = 1;
    CU(cuCtxSynchronize());
    uint64_t rounds = words->rounds;
    ck_assert_uint_eq(words->sum, (uint32_t)(rounds * (rounds + 1) / 2));
}
END_TEST

START_TEST(a_context_that_outlives_what_seemed_its_last_release_is_still_held)
{
    CUcontext unseen;
    setenv("CONCORDIA_EVERY", "1", 1);
    gpu_start();
    OK(driver_load());
    CU(cu.DevicePrimaryCtxRetain(&unseen, 0));
    CU(cuDevicePrimaryCtxRelease(0));
    zeros(4);
    start_spinning("loop");
    ck_assert_int_eq(ask(true, 0), PAUSE_HELD);
    ck_assert_int_eq(ask(false, 0), PAUSE_RUNNING);
    words->stop = 1;
    CU(cuCtxSynchronize());
}
END_TEST

static void expect_no_rest(void)
{
    enum pause_state state = PAUSE_RUNNING;
    while (state == PAUSE_RUNNING)
        FAILS(store_ask_for_pause(scratch_path(STORE), true, 0, clock_now() + 3 * A_WHILE, &state),
              CONCORDIA_TIMEOUT, "the request stands");
    ck_assert_int_eq(state, PAUSE_DRAINING);
}

START_TEST(a_queued_kernel_is_held_at_its_entry)
{
    start();
    make_words();
    launch(kernel("poke"), gpu.stream, (uintptr_t)&words->sum, 1);
    CU(cuStreamWaitValue32(gpu.stream, (uintptr_t)&words->stop, 1, CU_STREAM_WAIT_VALUE_GEQ));
    launch(kernel("poke"), gpu.stream, (uintptr_t)&words->rounds, 1);
    while (!words->sum)
        cuStreamQuery(gpu.stream);
    expect_no_rest();
    clock_sleep(5 * A_WHILE);
    words->stop = 1;
    ck_assert_int_eq(ask(true, 0), PAUSE_HELD);
    ck_assert_uint_eq(words->rounds, 0);
    ask(false, 0);
    CU(cuCtxSynchronize());
    ck_assert_uint_eq(words->rounds, 1);
}
END_TEST

START_TEST(a_kernel_with_no_hooks_is_waited_for)
{
    setenv("CONCORDIA_TRACE", "off", 1);
    start();
    start_spinning("loop");
    expect_no_rest();
    await_motion();
    words->stop = 1;
    ck_assert_int_eq(ask(true, 0), PAUSE_COMMITTED);
    ck_assert_int_eq(ask(false, 0), PAUSE_RUNNING);
}
END_TEST

static void *keep_counting(void *function)
{
    CU(cuCtxSetCurrent(gpu.context));
    while (!words->stop) {
        launch(function, gpu.stream, 0, 1);
        if (++words->rounds % 16 == 0)
            CU(cuStreamSynchronize(gpu.stream));
    }
    return NULL;
}

START_TEST(a_busy_program_stops_at_a_boundary_which_is_committed)
{
    pthread_t thread;
    start();
    make_words();
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_counting, kernel("count")), 0);
    for (int round = 0; round < 3; round++) {
        await_motion();
        ck_assert_int_eq(ask(true, NEVER_MS), PAUSE_COMMITTED);
        expect_still();
        concordia_store *store;
        OK(concordia_open(&(struct concordia_options){sizeof(struct concordia_options),
                                                      .flags = CONCORDIA_OPEN_READ_ONLY},
                          &store));
        expect_object(store, "variable/1/total", &(uint32_t){words->rounds}, 4);
        OK(concordia_close(store));
        ck_assert_int_eq(ask(false, 0), PAUSE_RUNNING);
    }
    words->stop = 1;
    pthread_join(thread, NULL);
}
END_TEST

static void *free_memory(void *address)
{
    CU(cuCtxSetCurrent(gpu.context));
    CU(cuMemFree((uintptr_t)address));
    return NULL;
}

/* Such a call holds the driver's lock until the kernel ends. */
START_TEST(a_pause_can_be_withdrawn_while_the_program_waits_in_the_driver)
{
    pthread_t thread;
    CUdeviceptr memory = start();
    start_spinning("loop");
    ck_assert_int_eq(pthread_create(&thread, NULL, free_memory, (void *)memory), 0);
    clock_sleep(A_WHILE);
    enum pause_state state;
    for (int paused = 1; paused >= 0; paused--)
        store_ask_for_pause(scratch_path(STORE), paused, 0, clock_now() + 3 * A_WHILE, &state);
    await_motion();
    words->stop = 1;
    pthread_join(thread, NULL);
    ck_assert_int_eq(ask(false, 0), PAUSE_RUNNING);
    CU(cuCtxSynchronize());
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pause");
    TCase *tests = test_case(suite, "pause");
    tcase_add_loop_test(tests, a_long_kernel_is_held_and_released_with_the_same_result, 0, 2);
    tcase_add_test(tests, a_context_that_outlives_what_seemed_its_last_release_is_still_held);
    tcase_add_test(tests, a_queued_kernel_is_held_at_its_entry);
    tcase_add_test(tests, a_kernel_with_no_hooks_is_waited_for);
    tcase_add_test(tests, a_busy_program_stops_at_a_boundary_which_is_committed);
    tcase_add_test(tests, a_pause_can_be_withdrawn_while_the_program_waits_in_the_driver);
    return suite;
}
