/* What replay cannot vouch for is refused by name, while the program runs on. */
#include <pthread.h>
#include <unistd.h>

#include "base/driver.h"
#include "tests/replay/lives.h"

static void gives_a_kernel_pinned_memory(CUdeviceptr state)
{
    run_kernel("mix", gpu.stream, state, (uintptr_t)pinned(BYTES), 0);
}

static void gives_a_kernel_registered_memory(CUdeviceptr state)
{
    static _Alignas(4096) char page[4096];
    CUdeviceptr alias;
    CU(cuMemHostRegister(page, sizeof page, CU_MEMHOSTREGISTER_DEVICEMAP));
    CU(cuMemHostGetDevicePointer(&alias, page, 0));
    run_kernel("mix", gpu.stream, alias + BYTES, state, 0);
}

static void gives_a_kernel_pageable_memory(CUdeviceptr state)
{
    run_kernel("dawdle", gpu.stream, (uintptr_t)&state, 0, 0);
}

static void uploads_a_pinned_address(CUdeviceptr state)
{
    void *host = pinned(BYTES);
    CU(cuMemcpyHtoD(state + CARD - 8, &host, sizeof host));
}

static void sets_host_memory(CUdeviceptr state)
{
    (void)state;
    CU(cuStreamWriteValue32(gpu.stream, (uintptr_t)pinned(4), 1, 0));
}

static void waits_for_a_value(CUdeviceptr state)
{
    CU(cuStreamWaitValue32(gpu.stream, state, 0, CU_STREAM_WAIT_VALUE_NOR));
}

static void copies_on_the_host(CUdeviceptr state)
{
    (void)state;
    CU(cuMemcpyAsync((uintptr_t)pinned(4), (uintptr_t)pinned(4), 4, gpu.stream));
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void has_a_callback(CUdeviceptr state)
{
    (void)state;
    CU(cuLaunchHostFunc(gpu.stream, do_nothing, NULL));
}

static void has_a_host_node(CUdeviceptr state)
{
    CUgraph graph;
    (void)state;
    CU(cuGraphCreate(&graph, 0));
    CU(cuGraphAddHostNode(&(CUgraphNode){0}, graph, NULL, 0,
                          &(CUDA_HOST_NODE_PARAMS){.fn = do_nothing}));
    CU(cuGraphInstantiate(&(CUgraphExec){0}, graph, 0));
}

static void had_managed_memory(CUdeviceptr state)
{
    CU(cuMemAllocManaged(&state, CARD, CU_MEM_ATTACH_GLOBAL));
    CU(cuMemFree(state));
}

static void shares_its_memory(CUdeviceptr state)
{
    CU(cuIpcGetMemHandle(&(CUipcMemHandle){0}, state));
}

static void calls_a_stranger(CUdeviceptr state)
{
    CUresult (*stranger)(CUgraphicsResource);
    (void)state;
    CU(cuGetProcAddress("cuGraphicsUnregisterResource", (void **)&stranger, 12000, 0, NULL));
    stranger(NULL);
}

static void launches_an_unseen_kernel(CUdeviceptr state)
{
    CUmodule module;
    CUfunction function;
    OK(driver_load());
    CU(cu.ModuleLoadData(&module, embedded_kernels_ptx));
    CU(cu.ModuleGetFunction(&function, module, "mix"));
    CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, gpu.stream,
                      ARGUMENTS(&state, &state, &(int){0}), NULL));
}

static void copies_from_unseen_memory(CUdeviceptr state)
{
    CUdeviceptr unseen;
    OK(driver_load());
    CU(cu.MemAlloc(&unseen, 4));
    CU(cuMemcpyDtoDAsync(state + CARD - 4, unseen, 4, gpu.stream));
}

static void launch_k_of(const char *code)
{
    CUmodule module;
    CUfunction function;
    char text[300];
    snprintf(text, sizeof text, ".version 8.0\n.target sm_75\n.address_size 64\n%s", code);
    CU(cuModuleLoadData(&module, text));
    CU(cuModuleGetFunction(&function, module, "k"));
    CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, gpu.stream, NULL, NULL));
}

static void has_a_heap(CUdeviceptr state)
{
    (void)state;
    launch_k_of(".extern .func (.param .b64 r) malloc(.param .b64 n); .visible .entry k() {}");
}

/* The lookup finds the other one. */
static void has_a_variable_in_a_function(CUdeviceptr state)
{
    (void)state;
    launch_k_of(
        ".global .u32 n; .visible .entry k() { .global .u32 n; red.global.add.u32 [n], 1; }");
}

static void calls_through_a_pointer(CUdeviceptr state)
{
    (void)state;
    launch_k_of(".func f() { ret; } .visible .entry k() { .reg .u64 a; mov.u64 a, f;\n"
                "p: .callprototype _ (); call a, (), p; }");
}

static void has_two_contexts(CUdeviceptr state)
{
    CUcontext second;
    CU(cuDevicePrimaryCtxRetain(&second, 1));
    CU(cuCtxSetCurrent(second));
    CU(cuMemAlloc(&state, 4));
    CU(cuCtxSetCurrent(gpu.context));
}

static atomic_bool is_reading;

static void *read_behind_a_slow_kernel(void *state)
{
    uint32_t word;
    CU(cuCtxSetCurrent(gpu.context));
    for (int i = 0; i < 1000; i++)
        run_kernel("dawdle", NULL, 0, 0, 1000);
    is_reading = true;
    CU(cuMemcpyDtoH(&word, (uintptr_t)state, 4));
    is_reading = false;
    return NULL;
}

static void races(CUdeviceptr state)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, read_behind_a_slow_kernel, (void *)state), 0);
    while (pthread_tryjoin_np(thread, NULL) != 0) {
        if (is_reading)
            CU(cuMemsetD8Async(state + CARD - 1, 0, 1, gpu.stream));
        usleep(1000);
    }
}

static const struct {
    void (*act)(CUdeviceptr state);
    const char *why;
} habits[] = {
    {gives_a_kernel_pinned_memory, "a kernel is given the address of host memory"},
    {gives_a_kernel_registered_memory, "a kernel is given the address of host memory"},
    {gives_a_kernel_pageable_memory, "a kernel is given the address of host memory"},
    {uploads_a_pinned_address, "it uploads the address of host memory"},
    {sets_host_memory, "a stream writes to host memory"},
    {waits_for_a_value, "streams that wait for a value (cuStreamWaitValue32)"},
    {copies_on_the_host, "from host memory to host memory"},
    {has_a_callback, "host callbacks (cuLaunchHostFunc)"},
    {has_a_host_node, "a graph calls a function on the host"},
    {had_managed_memory, "managed memory (cuMemAllocManaged)"},
    {shares_its_memory, "shared with another process (cuIpcGetMemHandle)"},
    {calls_a_stranger, "cuGraphicsUnregisterResource"},
    {launches_an_unseen_kernel, "a kernel that was not seen being loaded"},
    {copies_from_unseen_memory, "memory that was not seen being allocated"},
    {has_a_heap, "calls malloc"},
    {has_a_variable_in_a_function, "a variable that cannot be looked up"},
    {calls_through_a_pointer, "calls through pointers"},
    {has_two_contexts, "more than one CUDA context"},
    {races, "two threads make CUDA calls at the same time"},
};

static size_t habit;

/* By then a commit has sealed a journal, which must not outlive the refusal. */
static void has_the_habit(void)
{
    CUdeviceptr state = uploaded(CARD, 1);
    for (uint32_t step = 0; step < 6; step++) {
        if (step == 2)
            habits[habit].act(state);
        run_kernel("mix", gpu.stream, state, state + BYTES, step);
        tell_memory(state, BYTES);
    }
}

START_TEST(it_is_named_and_the_next_life_starts_cold)
{
    habit = _i;
    setenv("SOFTGPU_DEVICES", "2", 1);
    expect_refused(has_the_habit, habits[habit].why);
}
END_TEST

START_TEST(an_epoch_from_before_the_habit_is_still_good)
{
    struct output expected = output_alone(has_the_habit);
    ck_assert_int_eq(live(has_the_habit, 2), KILLED);
    ck_assert_int_eq(live(has_the_habit, TO_THE_END), 0);
    expect_said("resumed at step", 1);
    expect_output(expected);
}
END_TEST

START_TEST(strictness_makes_it_fatal)
{
    setenv("CONCORDIA_STRICT", "1", 1);
    ck_assert_int_eq(live(has_the_habit, TO_THE_END), EXIT_FAILURE);
    expect_said("cannot be replayed", 1);
    ck_assert_uint_eq(last_output().count, 2);
}
END_TEST

static void makes_bad_calls(void)
{
    CUdeviceptr state = uploaded(CARD, 1);
    uint32_t word = 0;
    for (uint32_t step = 0; step < 6; step++) {
        tell(cuMemcpyHtoD(state + CARD - 2, &word, GIB));
        tell(cuMemcpyHtoD(state, NULL, 4));
        tell(cuMemcpyDtoH(&word, 0, 4));
        tell(cuMemcpyHtoD(state, NULL, 0));
        tell(cuMemcpy2D(NULL));
        tell(cuMemsetD8(state, 0, 2 * CARD));
        tell(cuMemAlloc(NULL, 4));
        tell(cuLaunchKernel(kernel("mix"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        tell(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        tell(cuGraphLaunch(NULL, NULL));
        tell(cuGraphInstantiate(&(CUgraphExec){0}, NULL, 0));
        tell(cuEventElapsedTime(NULL, NULL, NULL));
        run_kernel("mix", gpu.stream, state, state + BYTES, step);
        tell_memory(state, CARD);
    }
}

START_TEST(a_call_that_the_driver_rejects_is_no_reason_to_refuse)
{
    struct output expected = output_alone(makes_bad_calls);
    ck_assert_int_eq(live(makes_bad_calls, expected.count / 2), KILLED);
    ck_assert_int_eq(live(makes_bad_calls, TO_THE_END), 0);
    expect_said("resumed at step", 1);
    expect_output(expected);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("refusals");
    TCase *tests = test_case(suite, "refusals");
    tcase_add_loop_test(tests, it_is_named_and_the_next_life_starts_cold, 0, COUNT_OF(habits));
    tcase_add_test(tests, an_epoch_from_before_the_habit_is_still_good);
    tcase_add_test(tests, strictness_makes_it_fatal);
    tcase_add_test(tests, a_call_that_the_driver_rejects_is_no_reason_to_refuse);
    return suite;
}
