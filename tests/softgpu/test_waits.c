/* Which calls wait for a resident kernel, and which do not. */
#include <pthread.h>

#include "tests/softgpu/harness.h"

#define EMPTY_KERNEL PTX_KERNEL("")

/* Made before the spinner starts, for the calls to use. */
static struct {
    CUcontext context;
    CUstream stream;
    CUevent event;
    CUdeviceptr memory;
    void *pinned;
    struct words spinner, spare;
    CUmodule module, unused_module;
    CUfunction loaded, unloaded, stack_hungry;
    CUlibrary library;
    CUkernel kernel;
    CUgraph graph;
    CUgraphExec executable;
    char pageable[4096];
    int number;
} s;

#define WAITING_CALLS(X)                                                                        \
    X(context_sync, cuCtxSynchronize())                                                         \
    X(set_limit, cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096))                                      \
    X(release_context, cuDevicePrimaryCtxRelease(0))                                            \
    X(allocate, cuMemAlloc(&s.memory, 64))                                                      \
    X(release, cuMemFree(s.memory))                                                             \
    X(allocate_host, cuMemAllocHost(&s.pinned, 64))                                             \
    X(release_host, cuMemFreeHost(s.pinned))                                                    \
    X(register_host, cuMemHostRegister(s.pageable, sizeof s.pageable, 0))                       \
    X(unregister_host, cuMemHostUnregister((void *)s.spare.host))                               \
    X(fill, cuMemsetD8(s.memory, 0, 8))                                                         \
    X(copy_within, cuMemcpyDtoD(s.memory, s.memory + 8, 8))                                     \
    X(create_stream, cuStreamCreate(&s.stream, CU_STREAM_NON_BLOCKING))                         \
    X(load_module, cuModuleLoadData(&s.module, EMPTY_KERNEL))                                   \
    X(unload_module, cuModuleUnload(s.module))                                                  \
    X(get_function, cuModuleGetFunction(&s.unloaded, s.unused_module, "k"))                     \
    X(get_attribute, cuFuncGetAttribute(&s.number, CU_FUNC_ATTRIBUTE_NUM_REGS, s.unloaded))     \
    X(load_library, cuLibraryLoadData(&s.library, EMPTY_KERNEL, NULL, NULL, 0, NULL, NULL, 0))  \
    X(unload_library, cuLibraryUnload(s.library))                                               \
    X(kernel_function, cuKernelGetFunction(&s.unloaded, s.kernel))                              \
    X(first_launch, launch(s.unloaded, 1, 1, s.stream, ARGUMENTS(&s.memory)))                   \
    X(first_kernel_launch, launch((CUfunction)s.kernel, 1, 1, s.stream, ARGUMENTS(&s.memory)))  \
    X(deeper_stack, launch(s.stack_hungry, 1, 1, s.stream, ARGUMENTS(&s.memory)))               \
    X(cooperative,                                                                              \
      cuLaunchCooperativeKernel(s.loaded, 1, 1, 1, 1, 1, 1, 0, s.stream, ARGUMENTS(&s.memory))) \
    X(instantiate, cuGraphInstantiate(&s.executable, s.graph, 0))                               \
    X(destroy_graph, cuGraphDestroy(s.graph))

#define X(name, call)                 \
    static CUresult call_##name(void) \
    {                                 \
        return call;                  \
    }
WAITING_CALLS(X)
#undef X

static const struct {
    const char *text;
    CUresult (*make)(void);
} waiting_calls[] = {
#define X(name, call) {#call, call_##name},
    WAITING_CALLS(X)
#undef X
};

static void set_up(void)
{
    s.context = start_context();
    s.stream = new_stream();
    s.memory = new_zeros(64);
    s.spinner = new_words();
    s.spare = new_words();
    s.loaded = kernel("increment");
    s.stack_hungry = ptx_kernel(PTX_KERNEL(".local .b8 depot[8192];"));
    OK(cuEventCreate(&s.event, 0));
    OK(cuMemAllocHost(&s.pinned, 64));
    OK(cuModuleLoadData(&s.module, EMPTY_KERNEL));
    OK(cuModuleLoadData(&s.unused_module, EMPTY_KERNEL));
    OK(cuModuleGetFunction(&s.unloaded, s.module, "k"));
    OK(cuLibraryLoadData(&s.library, EMPTY_KERNEL, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&s.kernel, s.library, "k"));
    OK(cuStreamBeginCapture(s.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamEndCapture(s.stream, &s.graph));
    start_spinner(new_stream(), s.spinner);
}

static void *release_spinner_later(void *unused)
{
    clock_sleep(A_WHILE);
    s.spinner.host[0] = 1;
    return unused;
}

START_TEST(a_call_waits_for_the_spinner)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, release_spinner_later, NULL), 0);
    OK(waiting_calls[_i].make());
    ck_assert_msg(s.spinner.host[0], "%s did not wait", waiting_calls[_i].text);
    pthread_join(thread, NULL);
}
END_TEST

/* The spinner is never released, so this also leaves the process while a kernel runs. */
START_TEST(other_calls_do_not)
{
    uint32_t word = 41;

    OK(cuMemcpyHtoD(s.memory, &word, 4));
    OK(launch(s.loaded, 1, 1, s.stream, ARGUMENTS(&s.memory)));
    OK(cuMemcpyDtoDAsync(s.memory + 4, s.memory, 4, s.stream));
    OK(cuMemsetD8Async(s.memory, 0, 4, s.stream));
    OK(cuEventRecord(s.event, s.stream));
    OK(cuEventSynchronize(s.event));
    OK(cuStreamSynchronize(s.stream));
    OK(cuStreamSynchronize(NULL));
    OK(cuStreamDestroy(s.stream));
    OK(cuMemcpyDtoH(&word, s.memory + 4, 4));
    ck_assert_uint_eq(word, 42);
}
END_TEST

static void *free_memory(void *unused)
{
    OK(cuCtxSetCurrent(s.context));
    OK(cuMemFree(s.memory));
    return unused;
}

static void *query_until_released(void *calls)
{
    OK(cuCtxSetCurrent(s.context));
    do {
        clock_sleep(100 * NS_PER_US);
        OK(cuStreamQuery(s.stream));
        ++*(_Atomic unsigned *)calls;
    } while (!s.spinner.host[0]);
    return NULL;
}

/* The queries must come to a halt. */
START_TEST(a_waiting_call_blocks_other_threads)
{
    _Atomic unsigned calls = 0;
    pthread_t freeing, querying;
    unsigned seen;

    ck_assert_int_eq(pthread_create(&freeing, NULL, free_memory, NULL), 0);
    ck_assert_int_eq(pthread_create(&querying, NULL, query_until_released, (void *)&calls), 0);
    uint64_t deadline = clock_now() + 60 * NS_PER_S;
    do {
        ck_assert_msg(clock_now() < deadline, "cuMemFree waits without holding the lock");
        seen = calls;
        clock_sleep(5 * A_WHILE);
    } while (calls != seen);
    s.spinner.host[0] = 1;
    pthread_join(freeing, NULL);
    pthread_join(querying, NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu waits");
    TCase *tests = test_case(suite, "beside a spinner");

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_loop_test(tests, a_call_waits_for_the_spinner, 0, COUNT_OF(waiting_calls));
    tcase_add_test(tests, other_calls_do_not);
    tcase_add_test(tests, a_waiting_call_blocks_other_threads);
    return suite;
}
