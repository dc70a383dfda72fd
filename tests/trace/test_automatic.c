/* A program that never calls the API. It reads its store with a copy of the runtime of its own. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/driver.h"
#include "interpose/automatic/pace.h"
#include "tests/trace/harness.h"

#define TOTAL "variable/1/total"

static void start(void)
{
    setenv("CONCORDIA_EVERY", "1", 0);
    gpu_start();
}

static uint64_t counted(enum counter which)
{
    return activity_of(STORE).counters[which];
}

static concordia_store *read_store(const char *name)
{
    concordia_store *store;
    struct concordia_options options = store_options(name, 0, CONCORDIA_OPEN_READ_ONLY);
    options.identity = NULL;
    OK(concordia_open(&options, &store));
    return store;
}

static void expect_logged_in(const char *name, const char *object, CUdeviceptr address,
                             size_t bytes)
{
    const void *memory = download(address, bytes);
    concordia_store *store = read_store(name);
    expect_object(store, object, memory, bytes);
    OK(concordia_close(store));
}

#define expect_logged(...) expect_logged_in(STORE, __VA_ARGS__)

static int add_name(void *names, const char *name, uint64_t size)
{
    if (strncmp(name, "replay/", strlen("replay/")) != 0)
        snprintf((char *)names + strlen(names), 128, "%s=%zu ", name, (size_t)size);
    return 0;
}

/* Takes a commit first. */
static void expect_objects(const char *expected)
{
    char names[1024] = "";
    launch(kernel("count"), gpu.stream, 0, 0);
    CU(cuCtxSynchronize());
    concordia_store *store = read_store(STORE);
    OK(concordia_list(store, add_name, names));
    OK(concordia_close(store));
    ck_assert_str_eq(names, expected);
}

START_TEST(allocations_and_variables_are_logged_and_dropped)
{
    start();
    CUdeviceptr first = zeros(3 * CARD + 4), rows, total;
    size_t pitch;
    CU(cuMemAllocPitch(&rows, &pitch, 500, 2, 4));
    expect_objects("allocation/1=12292 allocation/2=1024 " TOTAL "=4 ");
    poke(first + 3 * CARD, 7);
    launch(kernel("count"), gpu.stream, 0, 5);
    expect_logged("allocation/1", first, 3 * CARD + 4);
    CU(cuModuleGetGlobal(&total, NULL, gpu.module, "total"));
    expect_logged(TOTAL, total, 4);
    ck_assert_uint_eq(counted(COUNTER_OPAQUE_EPOCHS), 0);

    CU(cuMemFree(first));
    CU(cuModuleUnload(gpu.module));
    CU(cuModuleLoadData(&gpu.module, embedded_kernels_ptx));
    zeros(8);
    expect_objects("allocation/2=1024 allocation/3=8 variable/2/total=4 ");
    expect_said("calls through pointers", 1); /* which keeps it from being replayed, not logged */
    expect_said(NULL, 1);
}
END_TEST

START_TEST(code_that_is_not_rewritten_is_covered_by_hashing)
{
    setenv("CONCORDIA_TRACE", "off", 1);
    start();
    CUdeviceptr memory = zeros(2 * CARD);
    poke(memory + CARD, 1);
    expect_logged("allocation/1", memory, 2 * CARD);
    ck_assert_uint_eq(counted(COUNTER_OPAQUE_EPOCHS), 1);
    expect_objects("allocation/1=8192 " TOTAL "=4 ");
}
END_TEST

START_TEST(memory_that_was_freed_unseen_is_not_read)
{
    start();
    CUdeviceptr memory = zeros(4 * MIB);
    OK(driver_load());
    CU(cu.MemFree(memory));
    launch(kernel("hidden"), gpu.stream, zeros(4), 1);
    expect_objects("allocation/2=4 " TOTAL "=4 ");
}
END_TEST

START_TEST(a_pools_memory_is_logged)
{
    start();
    CUdeviceptr first, second;
    CUmemoryPool pool;
    CU(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}}));
    CU(cuMemAllocAsync(&first, 100, gpu.stream));
    CU(cuMemAllocFromPoolAsync(&second, 2 * CARD, pool, gpu.stream));
    expect_objects("allocation/1=100 allocation/2=8192 " TOTAL "=4 ");
    poke(second + CARD, 1);
    CU(cuMemFreeAsync(first, gpu.stream));
    expect_logged("allocation/2", second, 2 * CARD);
    expect_objects("allocation/2=8192 " TOTAL "=4 ");
}
END_TEST

#define CHUNK (2 * MIB)

static void map(CUdeviceptr address, CUmemGenericAllocationHandle backing)
{
    CU(cuMemMap(address, CHUNK, 0, backing, 0));
}

static void allow(CUdeviceptr address, size_t bytes)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CU(cuMemSetAccess(address, bytes, &access, 1));
}

static CUmemGenericAllocationHandle new_backing(void)
{
    CUmemGenericAllocationHandle backing;
    CU(cuMemCreate(&backing, CHUNK,
                   &(CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}},
                   0));
    return backing;
}

START_TEST(mapped_memory_is_logged_while_it_can_be_read)
{
    start();
    CUdeviceptr base;
    CUmemGenericAllocationHandle backings[] = {new_backing(), new_backing()};
    CU(cuMemAddressReserve(&base, 3 * CHUNK, 0, 0, 0));
    map(base, backings[0]);
    map(base + CHUNK, backings[1]);
    expect_objects(TOTAL "=4 ");
    ck_assert_uint_eq(counted(COUNTER_UNPROTECTED_BYTES), 2 * CHUNK);
    allow(base, 2 * CHUNK);
    expect_objects("allocation/1=2097152 allocation/2=2097152 " TOTAL "=4 ");
    CU(cuMemsetD8Async(base + CHUNK - 1, 1, 2, gpu.stream));
    expect_logged("allocation/1", base, CHUNK);
    expect_logged("allocation/2", base + CHUNK, CHUNK);

    CU(cuMemUnmap(base, CHUNK));
    expect_objects("allocation/2=2097152 " TOTAL "=4 ");
    expect_said("memory that was unmapped and kept (cuMemUnmap) is not protected", 1);
    CU(cuMemRelease(backings[0]));
    expect_objects("allocation/2=2097152 " TOTAL "=4 ");
    ck_assert_uint_eq(counted(COUNTER_UNPROTECTED_BYTES), 0);
    ck_assert_uint_eq(counted(COUNTER_OPAQUE_EPOCHS), 0);
}
END_TEST

START_TEST(a_write_through_an_alias_is_found)
{
    start();
    CUdeviceptr base;
    CUmemGenericAllocationHandle backing = new_backing();
    CU(cuMemAddressReserve(&base, 2 * CHUNK, 0, 0, 0));
    map(base, backing);
    map(base + CHUNK, backing);
    allow(base, 2 * CHUNK);
    for (uint32_t word = 0; word < 2; word++) {
        poke(base + CHUNK, word);
        expect_logged("allocation/1", base, CHUNK);
    }
    expect_said("hashed: one allocation is mapped at two addresses", 1);
}
END_TEST

START_TEST(managed_memory_is_reported_once_by_name)
{
    start();
    CUdeviceptr managed;
    CU(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
    expect_objects(TOTAL "=4 ");
    expect_objects(TOTAL "=4 ");
    expect_said("managed memory (cuMemAllocManaged) is not protected: 1 allocation, 1.0 MiB", 1);
    ck_assert_uint_eq(counted(COUNTER_UNPROTECTED_BYTES), MIB);
}
END_TEST

static void import_and_write(int from_exporter)
{
    CUipcMemHandle handle;
    CUdeviceptr imported;
    setenv("CONCORDIA_STORE", scratch_path("importer"), 1);
    start();
    zeros(4);
    ck_assert_int_eq(read(from_exporter, &handle, sizeof handle), sizeof handle);
    CU(cuIpcOpenMemHandle(&imported, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    poke(imported, 9);
    CU(cuCtxSynchronize());
    expect_said("another process's memory (cuIpcOpenMemHandle) is not protected", 1);
    ck_assert_uint_eq(activity_of("importer").counters[COUNTER_UNPROTECTED_BYTES], 2 * MIB);
    CU(cuIpcCloseMemHandle(imported));
    zeros(4);
    ck_assert_uint_eq(activity_of("importer").counters[COUNTER_UNPROTECTED_BYTES], 0);
    _exit(0);
}

START_TEST(an_import_is_reported_and_its_exporter_hashes)
{
    int ends[2];
    CUipcMemHandle handle;
    ck_assert_int_eq(pipe(ends), 0);
    pid_t importer = fork();
    if (importer == 0)
        import_and_write(ends[0]);
    start();
    CUdeviceptr memory = zeros(2 * MIB);
    CU(cuIpcGetMemHandle(&handle, memory));
    ck_assert_int_eq(write(ends[1], &handle, sizeof handle), sizeof handle);
    ck_assert_int_eq(reap(importer), 0);
    launch(kernel("count"), gpu.stream, 0, 1);
    ck_assert_uint_eq(*(const uint32_t *)download(memory, 4), 9);
    expect_logged("allocation/1", memory, 2 * MIB);
    expect_said("hashed: memory is shared with another process (cuIpcGetMemHandle)", 1);
}
END_TEST

struct latch {
    _Atomic uint32_t *word;
    CUstream stream;
};

/* Queues a write of 1 that waits for the latch's word to be set. */
static struct latch hold_back_write(CUdeviceptr address, CUstream stream)
{
    struct latch latch = {.stream = stream};
    CU(cuMemAllocHost((void **)&latch.word, 4));
    *latch.word = 0;
    if (!stream)
        CU(cuStreamCreate(&latch.stream, CU_STREAM_NON_BLOCKING));
    CU(cuStreamWaitValue32(latch.stream, (uintptr_t)latch.word, 1, CU_STREAM_WAIT_VALUE_GEQ));
    CU(cuMemsetD32Async(address, 1, 1, latch.stream));
    return latch;
}

static struct latch threads_latch;

static void *hold_back_in_own_stream(void *address)
{
    CU(cuCtxSetCurrent(gpu.context));
    threads_latch = hold_back_write((uintptr_t)address, CU_STREAM_PER_THREAD);
    return NULL;
}

START_TEST(there_is_no_boundary_while_any_stream_has_work)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
    start();
    CUdeviceptr memory = zeros(2 * CARD);
    pthread_t thread;
    if (_i == 2) {
        ck_assert_int_eq(pthread_create(&thread, NULL, hold_back_in_own_stream, (void *)memory), 0);
        pthread_join(thread, NULL);
    }
    struct latch latch = _i == 2 ? threads_latch : hold_back_write(memory, NULL);
    if (_i == 1)
        CU(cuStreamDestroy(latch.stream));
    uint64_t before = counted(COUNTER_COMMITS);
    CU(cuMemsetD8Async(memory + CARD, 1, 1, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    ck_assert_uint_eq(counted(COUNTER_COMMITS), before);
    *latch.word = 1;
    expect_logged("allocation/1", memory, 2 * CARD);
    ck_assert_uint_eq(counted(COUNTER_COMMITS), before + 1);
}
END_TEST

START_TEST(each_kind_of_wait_can_be_a_boundary)
{
    start();
    CUdeviceptr memory = zeros(4);
    CUevent event;
    uint32_t word;
    CU(cuEventCreate(&event, 0));
    for (uint32_t kind = 0; kind < 5; kind++) {
        uint64_t before = counted(COUNTER_SEALED);
        launch(kernel("poke"), NULL, memory, kind);
        CU(cuEventRecord(event, NULL));
        if (kind == 0)
            CU(cuStreamSynchronize(NULL));
        if (kind == 1)
            CU(cuEventSynchronize(event));
        if (kind == 2)
            CU(cuMemcpyDtoH(&word, memory, 4));
        while ((kind == 3 && cuStreamQuery(NULL)) || (kind == 4 && cuEventQuery(event)))
            continue;
        ck_assert_uint_eq(counted(COUNTER_SEALED), before + 1);
        CU(cuCtxSynchronize()); /* with nothing new */
        ck_assert_uint_eq(counted(COUNTER_SEALED), before + 1);
    }
}
END_TEST

START_TEST(a_call_with_nowhere_to_run_leaves_no_stream_busy)
{
    start();
    CUdeviceptr memory = zeros(4);
    CU(cuCtxSetCurrent(NULL));
    ck_assert_int_eq(cuMemsetD8(memory, 1, 1), CUDA_ERROR_INVALID_CONTEXT);
    CU(cuCtxSetCurrent(gpu.context));
    if (on_softgpu()) /* a real driver may crash on such a handle */
        ck_assert_int_eq(cuMemsetD8Async(memory, 1, 1, (CUstream)&memory),
                         CUDA_ERROR_INVALID_HANDLE);
    poke(memory, 2);
    expect_logged("allocation/1", memory, 4);
}
END_TEST

static atomic_bool is_constructing;

/* The plug-in calls this with the loader's lock, until the other thread has committed or stuck. */
__attribute__((visibility("default"))) void while_constructing(void);
void while_constructing(void)
{
    is_constructing = true;
    for (int i = 0; i < 200; i++) {
        CU(cuInit(0));
        usleep(1000);
    }
}

static void *load_plugin(void *unused)
{
    (void)unused;
    return dlopen(PLUGIN, RTLD_NOW);
}

START_TEST(the_first_commit_does_not_hang_beside_a_constructor)
{
    pthread_t thread;
    CUdeviceptr memory;
    void *plugin;
    if (access(PLUGIN, R_OK) != 0) {
        test_skip("the plug-in stayed in the build folder");
        return;
    }
    start();
    CU(cuMemAlloc(&memory, 4));
    CU(cuMemsetD8(memory, 0, 4));
    ck_assert_int_eq(pthread_create(&thread, NULL, load_plugin, NULL), 0);
    while (!is_constructing)
        usleep(100);
    expect_logged("allocation/1", memory, 4);
    ck_assert(pthread_join(thread, &plugin) == 0 && plugin);
}
END_TEST

START_TEST(a_capture_is_neither_a_boundary_nor_ruined)
{
    start();
    CUdeviceptr memory = zeros(4);
    CUstream other;
    CUgraph graph;
    CUfunction function = kernel("poke");
    CU(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    uint64_t before = counted(COUNTER_COMMITS);
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    launch(function, gpu.stream, memory, 1);
    launch(function, other, memory, 2);
    CU(cuStreamSynchronize(other));
    ck_assert_uint_eq(counted(COUNTER_COMMITS), before);
    CU(cuStreamEndCapture(gpu.stream, &graph));
    expect_logged("allocation/1", memory, 4);
}
END_TEST

START_TEST(every_nth_boundary_is_committed)
{
    setenv("CONCORDIA_EVERY", "3", 1);
    start();
    CUdeviceptr memory = zeros(4);
    for (uint32_t boundary = 2; boundary <= 9; boundary++) {
        poke(memory, boundary);
        CU(cuStreamSynchronize(gpu.stream));
    }
    ck_assert_uint_eq(counted(COUNTER_BOUNDARIES), 9);
    ck_assert_uint_eq(counted(COUNTER_SEALED), 3);
    ck_assert_uint_eq(counted(COUNTER_SEALED_STEP), 7);
    ck_assert_uint_gt(counted(COUNTER_AUTO_INTERVAL_NS), 0);
}
END_TEST

START_TEST(a_commit_buys_the_time_until_the_next)
{
    struct pace pace = {.budget = 0.25};
    ck_assert(pace_wants_boundary(&pace, 1) && pace_count_boundary(&pace));
    pace_count_commit(&pace, 100, 110);
    ck_assert(!pace_wants_boundary(&pace, 139) && pace_wants_boundary(&pace, 140));
    pace_count_commit(&pace, 150, 250);
    ck_assert(!pace_wants_boundary(&pace, 549) && pace_wants_boundary(&pace, 550));
    ck_assert(pace.interval_ns == 140 && pace.spent_ns == 110);
}
END_TEST

START_TEST(the_budget_decides_how_often)
{
    setenv("CONCORDIA_EVERY", "", 1);
    setenv("CONCORDIA_BUDGET", _i ? "100%" : "0.000001", 1);
    start();
    CUdeviceptr memory = zeros(4);
    for (uint32_t i = 0; i < 5; i++) {
        poke(memory, i);
        CU(cuStreamSynchronize(gpu.stream));
    }
    ck_assert_uint_eq(counted(COUNTER_SEALED), _i ? 6 : 1);
}
END_TEST

START_TEST(a_full_store_keeps_its_last_epoch_and_the_program_runs_on)
{
    setenv("CONCORDIA_SIZE", "2M", 1);
    start();
    CUdeviceptr small = zeros(4), large;
    CU(cuMemAlloc(&large, 4 * MIB));
    CU(cuMemsetD8(large, 1, 4 * MIB));
    poke(small, 1);
    ck_assert_uint_eq(*(const uint32_t *)download(small, 4), 1);
    ck_assert_uint_eq(counted(COUNTER_SEALED), 1);
    ck_assert_uint_gt(counted(COUNTER_REFUSED_FULL), 0);
    expect_said("not checkpointed", 1);
    CU(cuMemFree(large));
    expect_objects("allocation/1=4 " TOTAL "=4 ");
    expect_logged("allocation/1", small, 4);
}
END_TEST

START_TEST(each_context_has_a_store_and_may_end)
{
    setenv("SOFTGPU_DEVICES", "2", 1);
    start();
    CUcontext second;
    zeros(4);
    if (cuDevicePrimaryCtxRetain(&second, 1) != CUDA_SUCCESS) {
        test_skip("there is no second GPU");
        return;
    }
    CU(cuCtxSetCurrent(second));
    for (size_t life = 0; life < 2; life++) {
        CUdeviceptr memory = zeros(8);
        expect_logged_in(STORE ".1", life ? "allocation/3" : "allocation/2", memory, 8);
        CU(cuDevicePrimaryCtxRelease(1));
        ck_assert(!activity_of(STORE ".1").writer_alive);
        CU(cuDevicePrimaryCtxRetain(&second, 1));
    }
    CU(cuCtxSetCurrent(gpu.context));
    expect_objects("allocation/1=4 " TOTAL "=4 ");
    expect_said("it uses more than one CUDA context", 1);
    expect_said(NULL, 1);
}
END_TEST

START_TEST(an_engines_store_is_never_replaced)
{
    concordia_store *store = open_store(STORE, MIB);
    OK(concordia_write(store, "precious", 0, "text", 4));
    OK(commit_and_wait(store, 1, NULL));
    OK(concordia_close(store));
    start();
    zeros(4);
    zeros(4);
    expect_said("automatic mode cannot protect this program", 1);
    store = open_reader(STORE);
    expect_object(store, "precious", "text", 4);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_program_that_turns_to_the_api_gets_the_store)
{
    start();
    zeros(4);
    ck_assert_uint_eq(counted(COUNTER_SEALED), 1);
    void *runtime = dlopen("libconcordia.so.0", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(concordia_open) *open = dlsym(runtime, "concordia_open");
    struct concordia_options options = store_options(STORE, MIB, 0);
    concordia_store *store;
    ck_assert_int_eq(open(&options, &store), CONCORDIA_OK);
    zeros(4);
    ck_assert_uint_eq(counted(COUNTER_SEALED), 0);
}
END_TEST

START_TEST(it_can_be_turned_off)
{
    setenv("CONCORDIA_AUTO", "0", 1);
    start();
    zeros(4);
    ck_assert_int_ne(access(scratch_path(STORE), F_OK), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("automatic");
    TCase *tests = test_case(suite, "memory");
    tcase_add_test(tests, allocations_and_variables_are_logged_and_dropped);
    tcase_add_test(tests, code_that_is_not_rewritten_is_covered_by_hashing);
    tcase_add_test(tests, memory_that_was_freed_unseen_is_not_read);
    tcase_add_test(tests, a_pools_memory_is_logged);
    tcase_add_test(tests, mapped_memory_is_logged_while_it_can_be_read);
    tcase_add_test(tests, a_write_through_an_alias_is_found);
    tcase_add_test(tests, managed_memory_is_reported_once_by_name);
    tcase_add_test(tests, an_import_is_reported_and_its_exporter_hashes);
    tests = test_case(suite, "boundaries");
    tcase_add_loop_test(tests, there_is_no_boundary_while_any_stream_has_work, 0, 3);
    tcase_add_test(tests, each_kind_of_wait_can_be_a_boundary);
    tcase_add_test(tests, a_call_with_nowhere_to_run_leaves_no_stream_busy);
    tcase_add_test(tests, the_first_commit_does_not_hang_beside_a_constructor);
    tcase_add_test(tests, a_capture_is_neither_a_boundary_nor_ruined);
    tcase_add_test(tests, every_nth_boundary_is_committed);
    tcase_add_test(tests, a_commit_buys_the_time_until_the_next);
    tcase_add_loop_test(tests, the_budget_decides_how_often, 0, 2);
    tests = test_case(suite, "stores");
    tcase_add_test(tests, a_full_store_keeps_its_last_epoch_and_the_program_runs_on);
    tcase_add_test(tests, each_context_has_a_store_and_may_end);
    tcase_add_test(tests, an_engines_store_is_never_replaced);
    tcase_add_test(tests, a_program_that_turns_to_the_api_gets_the_store);
    tcase_add_test(tests, it_can_be_turned_off);
    return suite;
}
