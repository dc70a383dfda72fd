/*
 * A program's driver calls beside a resident executor. Preloaded, the executor is too patient to
 * leave by itself, so a missed park shows in the counters. Alone, only its idle exit ends a call.
 */
#include <concordia.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/preload/rows.h"
#include "tests/support/support.h"

#define BYTES 4096
#define ONE_THREAD 1, 1, 1, 1, 1, 1, 0

#define ADDER(name)                                                 \
    ".visible .entry " name "(.param .u64 sum, .param .u32 term)\n" \
    "{\n"                                                           \
    "    .reg .u64 %rd<2>;\n"                                       \
    "    .reg .u32 %r<3>;\n"                                        \
    "    ld.param.u64 %rd1, [sum];\n"                               \
    "    ld.param.u32 %r1, [term];\n"                               \
    "    atom.global.add.u32 %r2, [%rd1], %r1;\n"                   \
    "    ret;\n"                                                    \
    "}\n"
static const char ptx[] = ".version 7.0\n.target sm_80\n.address_size 64\n" ADDER("a") ADDER("b");

enum way {
    LINKING,
    DLSYM,
    DLSYM_BY_PATH,
    RESOLVER_V1,
    RESOLVER_V2,
    RESOLVER_PER_THREAD,
    WAYS
};

enum expectation {
    WAITS,
    MAY_WAIT, /* parked, though softgpu has no reason to wait here */
    STEADY
};

static bool preloaded;
static enum way way;
static concordia_store *store;
static concordia_region *region;
static CUcontext context;
static CUstream stream;
static CUdeviceptr sum;
static unsigned term = 7;
static void *arguments[] = {&sum, &term};

#define CU(call) ck_assert_int_eq(call, CUDA_SUCCESS)
#define OK(call) ck_assert_msg((call) == CONCORDIA_OK, "%s", concordia_error())

static uint64_t counter(const char *name)
{
    uint64_t value;
    OK(concordia_counter(store, name, &value));
    return value;
}

/* True: the resident executor made it. */
static bool commit(void)
{
    uint64_t before = counter("resident_commits");
    concordia_ticket ticket;
    OK(concordia_mark(region, 0, 1));
    OK(concordia_commit(store, 0, &stream, 1, &ticket));
    OK(concordia_wait(store, ticket, CONCORDIA_FOREVER));
    return counter("resident_commits") > before;
}

/* On a busy machine a commit may go inline while the executor is on its way. */
static void summon_executor(void)
{
    while (!commit())
        continue;
}

static void open_store(const char *executor)
{
    setenv("CONCORDIA_EXECUTOR", executor, 1);
    setenv("CONCORDIA_IDLE_MS", preloaded ? "100000" : "50", 1);
    setenv("CONCORDIA_LIFETIME_MS", "3600000", 1);
    setenv("CONCORDIA_WATCHDOG_MS", "3600000", 1);
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemAlloc(&sum, BYTES));
    CU(cuMemsetD8Async(sum, 0, BYTES, stream));

    struct concordia_options options = {sizeof options, scratch_path("store"), "test",
                                        .capacity = 16 * MIB};
    concordia_address base = sum;
    struct concordia_view view = {.struct_size = sizeof view,
                                  .memory = CONCORDIA_MEMORY_DEVICE,
                                  .base_count = 1,
                                  .bases = &base,
                                  .row_bytes = sizeof term,
                                  .entry_count = 1};
    OK(concordia_open(&options, &store));
    OK(concordia_region_open(store, "sum", &view, CONCORDIA_TRACK_DECLARED, 0, &region));
    OK(concordia_restore(store, stream, NULL));
    commit();
}

/* Checks that the launches were made, with their arguments, and that a commit holds the result. */
static void close_store(unsigned launches)
{
    unsigned logged;
    commit();
    OK(concordia_read(store, "sum", 0, &logged, sizeof logged));
    ck_assert_uint_eq(logged, launches * term);
    ck_assert(!preloaded || counter("exits_idle") == 0);
    OK(concordia_close(store));
}

static void *open_driver_by_path(void)
{
    Dl_info driver;
    ck_assert(dladdr(dlsym(RTLD_DEFAULT, "cuDriverGetVersion"), &driver));
    return dlopen(driver.dli_fname, RTLD_NOW);
}

static void *find(enum entry entry, void *linked)
{
    void *found = linked;
    void *driver = way == DLSYM_BY_PATH ? open_driver_by_path() : dlopen("libcuda.so.1", RTLD_NOW);
    type_GetProcAddress *resolver = dlsym(driver, "cuGetProcAddress");
    type_GetProcAddress_v2 *resolver_v2 = dlsym(driver, "cuGetProcAddress_v2");
    cuuint64_t flags = way == RESOLVER_V2 ? CU_GET_PROC_ADDRESS_DEFAULT
                                          : CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    if (way == DLSYM || way == DLSYM_BY_PATH)
        found = dlsym(driver, rows[entry].symbol);
    else if (way == RESOLVER_V1)
        CU(resolver(rows[entry].name, &found, 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
    else if (way != LINKING)
        CU(resolver_v2(rows[entry].name, &found, 12000, flags, NULL));
    ck_assert_msg(found, "%s was not found", rows[entry].symbol);
    return found;
}

static uint64_t parked_before, idle_before;

static void before_call(void)
{
    summon_executor();
    parked_before = counter("exits_parked");
    idle_before = counter("exits_idle");
    summon_executor();
}

static void after_call(enum expectation expectation, const char *name, CUresult result)
{
    ck_assert_msg(result == CUDA_SUCCESS, "cu%s returned %d", name, result);
    summon_executor();
    int parked = (int)(counter("exits_parked") - parked_before);
    int idle = (int)(counter("exits_idle") - idle_before);
    bool right = preloaded ? parked == (expectation != STEADY) && idle == 0
                           : parked == 0 && (idle > 0 || expectation != WAITS);
    ck_assert_msg(right, "cu%s: %d exits for a park, %d for idleness", name, parked, idle);
}

/* Calls cu<id>, found in the test's way, while the executor runs. */
#define CALL(expectation, id, ...) \
    after_call(expectation, #id,   \
               (before_call(), ((type_##id *)find(ENTRY_##id, cu##id))(__VA_ARGS__)))

static void use_memory(void)
{
    static _Alignas(BYTES) char page[BYTES];
    CUdeviceptr device;
    void *host;
    CALL(WAITS, MemAlloc_v2, &device, BYTES);
    CALL(WAITS, MemsetD8_v2, device, 1, BYTES);
    CALL(WAITS, MemsetD32_v2, device, 2, 1);
    CALL(WAITS, MemcpyDtoD_v2, device + 8, device, 8);
    CALL(WAITS, CtxSynchronize, );
    uint32_t words[2];
    CU(cuMemcpyDtoH(words, device + 8, sizeof words));
    ck_assert(words[0] == 2 && words[1] == 0x01010101);
    CALL(WAITS, MemFree_v2, device);
    CALL(WAITS, MemAllocHost_v2, &host, BYTES);
    CALL(WAITS, MemFreeHost, host);
    CALL(WAITS, MemHostAlloc, &host, BYTES, 0);
    CALL(WAITS, MemFreeHost, host);
    CALL(WAITS, MemHostRegister_v2, page, BYTES, 0);
    CALL(WAITS, MemHostUnregister, page);
}

static void use_context(void)
{
    CUstream other;
    CALL(WAITS, CtxSetLimit, CU_LIMIT_STACK_SIZE, 8192);
    CALL(WAITS, StreamCreate, &other, 0);
    CALL(WAITS, StreamCreateWithPriority, &other, 0, 0);
}

/* Makes two launches. */
static void use_graph(CUfunction function)
{
    CUgraph graph;
    CUgraphExec exec;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuLaunchKernel(function, ONE_THREAD, stream, arguments, NULL));
    CU(cuStreamEndCapture(stream, &graph));
    CALL(WAITS, GraphInstantiateWithFlags, &exec, graph, 0);
    CALL(MAY_WAIT, GraphLaunch, exec, stream);
    CALL(STEADY, GraphLaunch, exec, stream);
    CALL(WAITS, GraphExecDestroy, exec);
    CALL(WAITS, GraphDestroy, graph);
}

/* Makes six launches. */
static void use_module(void)
{
    CUmodule module;
    CUfunction a, b;
    int value;
    CUlaunchConfig config = {ONE_THREAD, stream, NULL, 0};
    CALL(WAITS, ModuleLoadData, &module, ptx);
    CALL(WAITS, ModuleGetFunction, &a, module, "a");
    CALL(STEADY, ModuleGetFunction, &a, module, "a");
    CALL(WAITS, LaunchKernel, a, ONE_THREAD, stream, arguments, NULL);
    CALL(STEADY, LaunchKernel, a, ONE_THREAD, stream, arguments, NULL);
    CALL(WAITS, ModuleGetFunction, &b, module, "b");
    CALL(WAITS, FuncGetAttribute, &value, CU_FUNC_ATTRIBUTE_NUM_REGS, b);
    CALL(STEADY, OccupancyMaxActiveBlocksPerMultiprocessor, &value, b, 32, 0);
    CALL(WAITS, FuncSetAttribute, b, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64);
    CALL(MAY_WAIT, LaunchKernelEx, &config, b, arguments, NULL);
    CALL(STEADY, LaunchKernelEx, &config, b, arguments, NULL);
    use_graph(a);
    CALL(WAITS, ModuleUnload, module);
}

/* Makes two launches. */
static void use_library(void)
{
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    CALL(WAITS, LibraryLoadData, &library, ptx, NULL, NULL, 0, NULL, NULL, 0);
    CALL(MAY_WAIT, LibraryGetKernel, &kernel, library, "a");
    CALL(WAITS, LaunchKernel, (CUfunction)kernel, ONE_THREAD, stream, arguments, NULL);
    CALL(STEADY, LaunchKernel, (CUfunction)kernel, ONE_THREAD, stream, arguments, NULL);
    CALL(MAY_WAIT, LibraryGetKernel, &kernel, library, "b");
    CALL(WAITS, KernelGetFunction, &function, kernel);
    CALL(STEADY, KernelGetFunction, &function, kernel);
    CALL(WAITS, LibraryUnload, library);
}

START_TEST(calls_that_wait_for_the_executor_return)
{
    way = _i;
    open_store("resident");
    use_memory();
    use_context();
    use_module();
    use_module(); /* whose handles may be the last one's */
    use_library();
    ck_assert_uint_eq(counter("module_loads"), preloaded ? 3 : 0);
    close_store(6 + 6 + 2);
}
END_TEST

static CUfunction load_function(void)
{
    CUmodule module;
    CUfunction function;
    CU(cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
    CU(cuModuleGetFunction(&function, module, "a"));
    CU(cuLaunchKernel(function, ONE_THREAD, stream, arguments, NULL));
    return function;
}

START_TEST(steady_steps_keep_one_executor)
{
    open_store("resident");
    CUfunction function = load_function();
    summon_executor();
    uint64_t launches = counter("executor_launches");
    for (int step = 0; step < 100; step++) {
        unsigned read;
        CU(cuMemsetD8Async(sum + 64, 0, 64, stream));
        CU(cuMemcpyDtoDAsync(sum + 128, sum, 64, stream));
        CU(cuLaunchKernel(function, ONE_THREAD, stream, arguments, NULL));
        CU(cuStreamSynchronize(stream));
        CU(cuMemcpyDtoH(&read, sum, sizeof read));
        ck_assert(commit());
    }
    ck_assert_uint_eq(counter("executor_launches"), launches);
    close_store(1 + 100);
}
END_TEST

START_TEST(auto_stays_inline)
{
    open_store("auto");
    for (int step = 0; step < 100; step++)
        commit();
    ck_assert_uint_eq(counter("executor_launches"), 0);
    close_store(0);
}
END_TEST

START_TEST(a_cooperative_launch_ends_residence)
{
    open_store("resident");
    CUfunction function = load_function();
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    CUlaunchConfig config = {ONE_THREAD, stream, &attribute, 1};
    summon_executor();
    CU(_i ? cuLaunchKernelEx(&config, function, arguments, NULL)
          : cuLaunchCooperativeKernel(function, ONE_THREAD, stream, arguments));
    for (int step = 0; step < 10; step++)
        ck_assert(!commit());
    close_store(2);
}
END_TEST

static atomic_int allocators_left;

static void *allocate_and_free(void *unused)
{
    CU(cuCtxSetCurrent(context));
    for (int i = 0; i < 100; i++) {
        CUdeviceptr memory;
        CU(cuMemAlloc(&memory, BYTES));
        CU(cuMemFree(memory));
        usleep(i * 20);
    }
    allocators_left--;
    return unused;
}

START_TEST(threads_may_park_while_commits_flow)
{
    open_store("resident");
    CUfunction function = load_function();
    summon_executor();
    pthread_t threads[2];
    allocators_left = COUNT_OF(threads);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, allocate_and_free, NULL), 0);
    unsigned launches = 1;
    for (; allocators_left > 0; launches++) {
        CU(cuLaunchKernel(function, ONE_THREAD, stream, arguments, NULL));
        commit();
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    close_store(launches);
}
END_TEST

START_TEST(a_forked_child_gets_the_drivers_refusal)
{
    open_store("resident");
    before_call();
    pid_t child = fork();
    if (child == 0)
        _exit(cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    after_call(STEADY, "CtxSynchronize in a child", CUDA_SUCCESS);
    close_store(0);
}
END_TEST

static void expect_preload(void)
{
    preloaded = true;
}

/* CK_RUN_CASE picks the case that suits LD_PRELOAD. */
Suite *test_suite(void)
{
    Suite *suite = suite_create("parking");
    TCase *tests = test_case(suite, "preloaded");
    tcase_add_checked_fixture(tests, expect_preload, NULL);
    tcase_add_loop_test(tests, calls_that_wait_for_the_executor_return, 0, WAYS);
    tcase_add_test(tests, steady_steps_keep_one_executor);
    tcase_add_loop_test(tests, a_cooperative_launch_ends_residence, 0, 2);
    tcase_add_test(tests, threads_may_park_while_commits_flow);
    tcase_add_test(tests, a_forked_child_gets_the_drivers_refusal);

    tests = test_case(suite, "alone");
    tcase_add_test(tests, calls_that_wait_for_the_executor_return);
    tcase_add_test(tests, auto_stays_inline);
    return suite;
}
