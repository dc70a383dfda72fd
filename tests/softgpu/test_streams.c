/* The order of work: within streams, between them, and on the queues that they share. */
#include "tests/softgpu/harness.h"

static CUdeviceptr word_at(struct words words, unsigned index)
{
    return words.device + index * sizeof(uint32_t);
}

static void hold(CUstream stream, struct words words)
{
    OK(cuStreamWaitValue32(stream, words.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
}

/* The stream sets words[2], but only once the host has set words[0]. */
static void assert_held_back(CUstream stream, struct words words)
{
    OK(cuStreamWriteValue32(stream, word_at(words, 2), 7, 0));
    clock_sleep(A_WHILE);
    FAILS(cuStreamQuery(stream), NOT_READY);
    ck_assert_uint_eq(words.host[2], 0);
    words.host[0] = 1;
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(words.host[2], 7);
}

static void assert_free_to_run(CUstream stream, struct words words)
{
    OK(cuStreamWriteValue32(stream, word_at(words, 3), 7, 0));
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(words.host[3], 7);
}

/* Each round's sum is right only if the gate holds back the next round's kernel. */
START_TEST(a_resident_kernel_serves_gates)
{
    uint32_t rounds = 300;

    setenv("CUDA_DEVICE_MAX_CONNECTIONS", _i ? "1" : "8", 1);
    start_context();
    CUstream resident = new_stream(), program = new_stream();
    CUfunction increment = kernel("increment");
    CUdeviceptr data = new_zeros(256 * sizeof(uint32_t));
    struct words words = new_words();

    OK(launch(kernel("serve"), 1, 256, resident, ARGUMENTS(&words.device, &data, &rounds)));
    for (uint32_t round = 1; round <= rounds; round++) {
        OK(launch(increment, 8, 32, program, ARGUMENTS(&data)));
        OK(cuStreamWriteValue32(program, word_at(words, 0), round, 0));
        OK(cuStreamWaitValue32(program, word_at(words, 1), round, CU_STREAM_WAIT_VALUE_GEQ));
    }
    OK(cuStreamSynchronize(program));
    for (uint32_t round = 1; round <= rounds; round++)
        ck_assert_uint_eq(words.host[2 + round], 256 * round);
}
END_TEST

START_TEST(a_wait_tests_its_word)
{
    static const struct {
        unsigned test;
        uint32_t operand, holds, passes;
    } waits[] = {
        {CU_STREAM_WAIT_VALUE_GEQ, 2, 0xfffffffe, 3},
        {CU_STREAM_WAIT_VALUE_GEQ, 0xfffffffe, 0xfffffffd, 1},
        {CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
        {CU_STREAM_WAIT_VALUE_AND, 6, 9, 4},
        {CU_STREAM_WAIT_VALUE_NOR, 0xfffffffc, 3, 1},
    };

    start_context();
    CUstream stream = new_stream();
    struct words words = new_words();
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        words.host[0] = waits[i].holds;
        OK(cuStreamWaitValue32(stream, words.device, waits[i].operand, waits[i].test));
        clock_sleep(A_WHILE);
        FAILS(cuStreamQuery(stream), NOT_READY);
        words.host[0] = waits[i].passes;
        OK(cuStreamSynchronize(stream));
    }
    OK(cuStreamWriteValue64(stream, words.device, UINT64_C(3) << 32, 0));
    OK(cuStreamWaitValue64(stream, words.device, UINT64_C(1) << 32, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(words.host[1], 3);
    FAILS(cuStreamWaitValue32(stream, (CUdeviceptr)words.host, 0, 0), INVALID_VALUE);
    FAILS(cuStreamWriteValue32(stream, words.device + 1, 0, 0), INVALID_VALUE);
}
END_TEST

START_TEST(a_blocked_wait_stalls_its_queue_alone)
{
    CUstream streams[9];

    start_context();
    struct words words = new_words();
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i] = new_stream();
    hold(streams[0], words);
    for (size_t i = 1; i < 8; i++)
        assert_free_to_run(streams[i], words);
    assert_held_back(streams[8], words);
}
END_TEST

START_TEST(work_behind_a_running_kernel_stalls_its_queue)
{
    CUevent event;

    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    start_context();
    CUstream resident = new_stream(), other = new_stream();
    struct words words = new_words();
    OK(cuEventCreate(&event, 0));
    start_spinner(resident, words);
    assert_free_to_run(other, words);
    OK(cuEventRecord(event, resident));
    assert_held_back(other, words);
}
END_TEST

START_TEST(the_legacy_stream_orders_blocking_streams)
{
    CUstream blocking;

    start_context();
    CUstream apart = new_stream();
    struct words words = new_words();
    OK(cuStreamCreateWithPriority(&blocking, CU_STREAM_DEFAULT, -1));
    hold(_i == 0 ? NULL : blocking, words);
    assert_free_to_run(apart, words);
    if (_i == 1)
        assert_free_to_run(CU_STREAM_PER_THREAD, words);
    if (_i == 2)
        OK(cuStreamDestroy(blocking));
    assert_held_back(_i == 0 ? blocking : NULL, words);
}
END_TEST

START_TEST(an_event_orders_two_streams)
{
    CUevent event;

    start_context();
    CUstream first = new_stream(), second = new_stream();
    struct words words = new_words();
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventQuery(event));
    hold(first, words);
    OK(cuEventRecord(event, first));
    FAILS(cuEventQuery(event), NOT_READY);
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuEventDestroy(event));
    assert_held_back(second, words);
}
END_TEST

START_TEST(events_and_the_global_timer_keep_time)
{
    CUevent start, end;
    uint64_t nanoseconds = 20 * NS_PER_MS;
    float milliseconds;

    start_context();
    CUfunction wait = kernel("wait_for_timer");
    OK(cuEventCreate(&start, 0));
    OK(cuEventCreate(&end, 0));
    FAILS(cuEventElapsedTime(&milliseconds, start, end), INVALID_HANDLE);
    uint64_t before = clock_now();
    OK(cuEventRecord(start, NULL));
    OK(launch(wait, 1, 1, NULL, ARGUMENTS(&nanoseconds)));
    OK(cuEventRecord(end, NULL));
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&milliseconds, start, end));
    ck_assert_float_ge(milliseconds, 20);
    ck_assert_float_le(milliseconds, (float)(clock_now() - before) / NS_PER_MS);
}
END_TEST

START_TEST(launches_can_be_made_to_block)
{
    uint64_t nanoseconds = A_WHILE;

    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    start_context();
    CUstream stream = new_stream();
    OK(launch(kernel("wait_for_timer"), 1, 1, stream, ARGUMENTS(&nanoseconds)));
    OK(cuStreamQuery(stream));
}
END_TEST

static void call_the_driver(void *result)
{
    *(CUresult *)result = cuStreamQuery(NULL);
}

START_TEST(a_host_function_runs_in_order_and_may_not_call_the_driver)
{
    CUresult result = CUDA_SUCCESS;

    start_context();
    CUstream stream = new_stream();
    struct words words = new_words();
    hold(stream, words);
    OK(cuLaunchHostFunc(stream, call_the_driver, &result));
    clock_sleep(A_WHILE);
    OK(result);
    assert_held_back(stream, words);
    FAILS(result, NOT_PERMITTED);
}
END_TEST

START_TEST(pageable_memory_is_read_at_once_and_pinned_memory_later)
{
    uint32_t pageable = 1, copied[2];

    start_context();
    CUstream stream = new_stream();
    CUdeviceptr memory = new_zeros(sizeof copied);
    struct words words = new_words();
    hold(stream, words);
    words.host[5] = 1;
    OK(cuMemcpyHtoDAsync(memory, &pageable, 4, stream));
    OK(cuMemcpyHtoDAsync(memory + 4, (void *)&words.host[5], 4, stream));
    words.host[5] = pageable = 2;
    words.host[0] = 1;
    OK(cuMemcpyDtoHAsync(copied, memory, sizeof copied, stream));
    ck_assert_uint_eq(copied[0], 1);
    ck_assert_uint_eq(copied[1], 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu streams");
    TCase *tests = test_case(suite, "order");

    tcase_add_loop_test(tests, a_resident_kernel_serves_gates, 0, 2);
    tcase_add_test(tests, a_wait_tests_its_word);
    tcase_add_test(tests, a_blocked_wait_stalls_its_queue_alone);
    tcase_add_test(tests, work_behind_a_running_kernel_stalls_its_queue);
    tcase_add_loop_test(tests, the_legacy_stream_orders_blocking_streams, 0, 3);
    tcase_add_test(tests, an_event_orders_two_streams);
    tcase_add_test(tests, events_and_the_global_timer_keep_time);
    tcase_add_test(tests, launches_can_be_made_to_block);
    tcase_add_test(tests, a_host_function_runs_in_order_and_may_not_call_the_driver);
    tcase_add_test(tests, pageable_memory_is_read_at_once_and_pinned_memory_later);
    return suite;
}
