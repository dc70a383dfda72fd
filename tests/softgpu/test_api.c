/* Finding entry points, and the handles and arguments that they take. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/driver.h"
#include "tests/softgpu/harness.h"

#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

static const struct {
    const char *name;
    int version;
    cuuint64_t flags;
    const char *symbol;
} lookups[] = {
    {"cuMemAlloc", 13000, 0, "cuMemAlloc_v2"},
    {"cuMemAlloc", 3020, PER_THREAD, "cuMemAlloc_v2"},
    {"cuCtxSynchronize", 12080, 0, "cuCtxSynchronize"},
    {"cuCtxSynchronize", 13000, 0, "cuCtxSynchronize_v2"},
    {"cuCtxCreate", 3020, 0, "cuCtxCreate_v2"},
    {"cuCtxCreate", 13000, 0, "cuCtxCreate_v4"},
    {"cuLaunchKernel", 13000, 0, "cuLaunchKernel"},
    {"cuLaunchKernel", 7000, PER_THREAD, "cuLaunchKernel_ptsz"},
    {"cuMemcpyHtoD", 7000, PER_THREAD, "cuMemcpyHtoD_v2_ptds"},
    {"cuStreamWaitValue32", 8000, 0, "cuStreamWaitValue32"},
    {"cuStreamWaitValue32", 11070, PER_THREAD, "cuStreamWaitValue32_v2_ptsz"},
    {"cuGetProcAddress", 11030, 0, "cuGetProcAddress"},
    {"cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"},
};

START_TEST(a_name_resolves_by_version_and_flags)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function;

    for (size_t i = 0; i < COUNT_OF(lookups); i++) {
        OK(cuGetProcAddress(lookups[i].name, &function, lookups[i].version, lookups[i].flags,
                            NULL));
        ck_assert_msg(function && function == dlsym(driver, lookups[i].symbol), "%s",
                      lookups[i].symbol);
    }
    ck_assert_int_eq(driver_load(), 0);
}
END_TEST

START_TEST(a_missing_call_is_named)
{
    CUdriverProcAddressQueryResult status;
    void *function = &status;
    const void *table;

    capture_messages();
    OK(cuGetProcAddress("cuTexObjectCreate", &function, 13000, 0, &status));
    ck_assert(!function && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    assert_message("lacks cuTexObjectCreate");
    OK(cuGetProcAddress("cuLaunchKernelEx", &function, 11000, 0, &status));
    ck_assert(!function && status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    FAILS(cuGetExportTable(&table, &(CUuuid){0}), NOT_SUPPORTED);
}
END_TEST

/* The preload's hooks come first in the search order, as this definition does. */
__attribute__((visibility("default"))) CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    (void)bytes, (void)dev;
    return CUDA_ERROR_UNKNOWN;
}

START_TEST(lookups_pass_over_interposed_symbols)
{
    PFN_cuDeviceTotalMem_v3020 total_memory;
    size_t bytes;

    ck_assert_ptr_eq(dlsym(RTLD_DEFAULT, "cuDeviceTotalMem_v2"), (void *)cuDeviceTotalMem);
    OK(cuInit(0));
    OK(cuGetProcAddress("cuDeviceTotalMem", (void **)&total_memory, 3020, 0, NULL));
    OK(total_memory(&bytes, 0));
}
END_TEST

START_TEST(per_thread_variants_have_their_own_default_stream)
{
    PFN_cuStreamQuery_v7000_ptsz query;

    start_context();
    struct words words = new_words();
    OK(cuGetProcAddress("cuStreamQuery", (void **)&query, 7000, PER_THREAD, NULL));
    CUstream blocking;
    OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    OK(cuStreamWaitValue32(blocking, words.device, 1, 0));
    FAILS(cuStreamQuery(NULL), NOT_READY);
    OK(query(NULL));
    OK(cuStreamWaitValue32(CU_STREAM_PER_THREAD, words.device, 1, 0));
    FAILS(query(NULL), NOT_READY);
}
END_TEST

START_TEST(the_device_says_what_it_is)
{
    char name[16];
    const char *error;
    int value;

    FAILS(cuDeviceGetCount(&value), NOT_INITIALIZED);
    OK(cuDriverGetVersion(&value));
    ck_assert_int_eq(value, 13000);
    OK(cuInit(0));
    OK(cuDeviceGetName(name, sizeof name, 0));
    ck_assert_str_eq(name, "softgpu");
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    ck_assert_int_eq(value, 9);
    FAILS(cuDeviceGet(&value, 1), INVALID_DEVICE);
    OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &error));
    ck_assert_str_eq(error, "CUDA_ERROR_NOT_READY");
    OK(cuGetErrorName(CUDA_ERROR_MAP_FAILED, &error));
    OK(cuGetErrorName(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, &error));
    OK(cuGetErrorName(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, &error));
    FAILS(cuGetErrorString((CUresult)998, &error), INVALID_VALUE);
}
END_TEST

START_TEST(a_context_takes_its_objects_with_it)
{
    PFN_cuCtxCreate_v3020 create;
    CUcontext created, current;
    CUdeviceptr memory;

    OK(cuInit(0));
    FAILS(cuMemAlloc(&memory, 4), INVALID_CONTEXT);
    CUcontext primary = start_context();
    CUfunction increment = kernel("increment");
    OK(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, NULL));
    OK(create(&created, 0, 0));
    CUstream stream = new_stream();
    memory = new_zeros(4);
    FAILS(launch(increment, 1, 1, stream, ARGUMENTS(&memory)), INVALID_HANDLE);

    OK(cuCtxDestroy(created));
    OK(cuCtxGetCurrent(&current));
    ck_assert_ptr_eq(current, primary);
    FAILS(cuStreamQuery(stream), INVALID_HANDLE);
    FAILS(cuMemFree(memory), INVALID_VALUE);
    FAILS(cuCtxPushCurrent(created), INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRelease(0));
    FAILS(cuCtxSynchronize(), INVALID_CONTEXT);
}
END_TEST

START_TEST(a_forked_child_has_no_driver)
{
    int status;

    start_context();
    pid_t child = fork();
    if (child == 0)
        _exit(cuInit(0) != CUDA_ERROR_NOT_INITIALIZED ||
              cuCtxSynchronize() != CUDA_ERROR_NOT_INITIALIZED);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}
END_TEST

START_TEST(modules_come_from_ptx_and_never_from_cubins)
{
    char log[64];
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    CUmodule module;
    CUfunction function;
    FILE *file = fopen(scratch_path("k.ptx"), "w");

    ck_assert(file && fputs(PTX_KERNEL(""), file) >= 0 && fclose(file) == 0);
    start_context();
    FAILS(cuModuleLoadData(&module, "\177ELF"), NO_BINARY_FOR_GPU);
    FAILS(cuModuleLoadDataEx(&module, "?", 2, options, ARGUMENTS(log, (void *)sizeof log)),
          INVALID_PTX);
    ck_assert_str_eq(log, "line 1: expected '.version' at '?'");
    FAILS(cuModuleLoad(&module, scratch_path("absent.ptx")), FILE_NOT_FOUND);
    OK(cuModuleLoad(&module, scratch_path("k.ptx")));
    FAILS(cuModuleGetFunction(&function, module, "j"), NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "k"));
    OK(cuModuleUnload(module));
    FAILS(launch(function, 1, 1, NULL, ARGUMENTS(&module)), INVALID_HANDLE);
}
END_TEST

START_TEST(every_way_to_launch_passes_its_arguments)
{
    CUlibrary library;
    CUkernel handle;
    CUfunction function;
    int threads;

    start_context();
    CUdeviceptr memory = new_zeros(4);
    size_t size = sizeof memory;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &memory, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, NULL, NULL, 0};

    OK(cuLibraryLoadData(&library, kernels_ptx(), NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&handle, library, "increment"));
    OK(launch((CUfunction)handle, 1, 1, NULL, ARGUMENTS(&memory)));
    FAILS(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, (CUfunction)handle),
          INVALID_HANDLE);
    OK(cuKernelGetFunction(&function, handle));
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    OK(cuLaunchKernelEx(&config, function, ARGUMENTS(&memory), NULL));
    ck_assert_uint_eq(read_word(memory), 3);

    FAILS(cuLaunchKernelEx(&config, function, ARGUMENTS(&memory), extra), INVALID_VALUE);
    FAILS(cuLaunchKernelEx(&config, function, NULL, NULL), INVALID_VALUE);
    size--;
    FAILS(cuLaunchKernelEx(&config, function, NULL, extra), INVALID_VALUE);
    OK(cuLibraryUnload(library));
    FAILS(launch(function, 1, 1, NULL, ARGUMENTS(&memory)), INVALID_HANDLE);
}
END_TEST

START_TEST(a_launch_must_fit_the_device_and_the_kernel)
{
    start_context();
    CUfunction function = ptx_kernel(PTX_HEADER ".entry k() .maxntid 32, 2, 1 { ret; }");

    OK(launch(function, 1, 64, NULL, NULL));
    FAILS(launch(function, 1, 65, NULL, NULL), INVALID_VALUE);
    FAILS(launch(function, 0, 1, NULL, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, NULL, NULL, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 65536, NULL, NULL, NULL), INVALID_VALUE);
    OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 65536, NULL, NULL, NULL));
    OK(cuCtxSynchronize());
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu API");
    TCase *tests = test_case(suite, "API");

    tcase_add_test(tests, a_name_resolves_by_version_and_flags);
    tcase_add_test(tests, a_missing_call_is_named);
    tcase_add_test(tests, lookups_pass_over_interposed_symbols);
    tcase_add_test(tests, per_thread_variants_have_their_own_default_stream);
    tcase_add_test(tests, the_device_says_what_it_is);
    tcase_add_test(tests, a_context_takes_its_objects_with_it);
    tcase_add_test(tests, a_forked_child_has_no_driver);
    tcase_add_test(tests, modules_come_from_ptx_and_never_from_cubins);
    tcase_add_test(tests, every_way_to_launch_passes_its_arguments);
    tcase_add_test(tests, a_launch_must_fit_the_device_and_the_kernel);
    return suite;
}
