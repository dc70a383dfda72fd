/* The waits probe's trials of loading, querying and first launching code. */
#include <pthread.h>

#include "base/thread.h"
#include "base/util.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/waits.h"

/* Each trial prepares a module or library of its own, so that nothing in it is loaded yet. */
static CUmodule module;
static CUlibrary library;
static CUfunction function;
static CUkernel kernel;
static struct pinned scratch;
static CUdeviceptr memory;

static CUresult load_module(void)
{
    return cuModuleLoadData(&module, gpu.image);
}

static CUresult get_function(void)
{
    return cuModuleGetFunction(&function, module, "nothing");
}

static CUresult load_function(void)
{
    CUresult result = load_module();
    return THEN(result, get_function());
}

static CUresult launch_function(void)
{
    return gpu_launch(function, gpu.stream, ONE_THREAD, ARGUMENTS(memory));
}

static CUresult use_function(void)
{
    CUresult result = load_function();
    return THEN(result, launch_function());
}

static CUresult unload_module(void)
{
    return cuModuleUnload(module);
}

static CUresult query_occupancy(void)
{
    int blocks;
    return CU_IF_PRESENT(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function, 128, 0);
}

static CUresult set_attribute(void)
{
    return CU_IF_PRESENT(cuFuncSetAttribute, function,
                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64 * KIB);
}

static CUresult prefer_shared_memory(void)
{
    CUresult result = use_function();
    return THEN(result, CU_IF_PRESENT(cuFuncSetCacheConfig, function, CU_FUNC_CACHE_PREFER_SHARED));
}

static CUresult load_library(void)
{
    return CU_IF_PRESENT(cuLibraryLoadData, &library, gpu.image, NULL, NULL, 0, NULL, NULL, 0);
}

static CUresult get_kernel(void)
{
    return CU_IF_PRESENT(cuLibraryGetKernel, &kernel, library, "nothing");
}

static CUresult load_kernel(void)
{
    CUresult result = load_library();
    return THEN(result, get_kernel());
}

static CUresult launch_kernel(void)
{
    return gpu_launch((CUfunction)kernel, gpu.stream, ONE_THREAD, ARGUMENTS(0));
}

static CUresult use_kernel(void)
{
    CUresult result = load_kernel();
    return THEN(result, launch_kernel());
}

/* The library's module is in the context by now, but this kernel of it is not. */
static CUresult load_second_kernel(void)
{
    CUresult result = load_library();
    THEN(result, CU_IF_PRESENT(cuLibraryGetKernel, &kernel, library, "occupy"));
    THEN(result, launch_kernel());
    return THEN(result, get_kernel());
}

static CUresult get_kernel_function(void)
{
    return CU_IF_PRESENT(cuKernelGetFunction, &function, kernel);
}

static CUresult get_kernel_attribute(void)
{
    int registers;
    return CU_IF_PRESENT(cuKernelGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel,
                         gpu.device);
}

static CUresult get_library_module(void)
{
    return CU_IF_PRESENT(cuLibraryGetModule, &module, library);
}

static CUresult get_library_global(void)
{
    CUdeviceptr address;
    size_t bytes;
    return CU_IF_PRESENT(cuLibraryGetGlobal, &address, &bytes, library, "a_global");
}

static CUresult unload_library(void)
{
    return CU_IF_PRESENT(cuLibraryUnload, library);
}

static CUresult allocate_scratch(void)
{
    if (!memory) {
        scratch = gpu_pinned(KIB);
        memory = gpu_memory(KIB);
    }
    return CUDA_SUCCESS;
}

static void *load_in_thread(void *unused)
{
    (void)unused;
    CU(cuCtxSetCurrent(gpu.context));
    CU(load_function());
    return NULL;
}

static pthread_t loader;
static bool loading;

static CUresult join_loader(void)
{
    if (loading)
        pthread_join(loader, NULL);
    loading = false;
    return allocate_scratch();
}

/* A load that waits may hold the context's lock, and so stop every other thread. */
static CUresult copy_beside_load(void)
{
    must(thread_start(&loader, "loader", load_in_thread, NULL));
    loading = true;
    clock_sleep(TRIAL_SPIN / 10);
    return cuMemcpyHtoDAsync(memory, scratch.host, KIB, gpu.stream);
}

static CUresult raise_stack_limit(void)
{
    size_t limit = 0;
    CUresult result = CU_IF_PRESENT(cuCtxGetLimit, &limit, CU_LIMIT_STACK_SIZE);
    return THEN(result, CU_IF_PRESENT(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, limit + 512));
}

/* The stack never shrinks, so the second call needs more than the first. */
static CUresult get_deeper_function(void)
{
    static unsigned calls;
    function = gpu_kernel(calls++ ? "stack_6k" : "stack_4k");
    return allocate_scratch();
}

const struct trial code_trials[] = {
    {"cuModuleLoadData", NULL, load_module},
    {"cuModuleGetFunction", load_module, get_function},
    {"a function's first launch", load_function, launch_function},
    {"cuOccupancyMaxActiveBlocksPerMultiprocessor", load_function, query_occupancy},
    {"cuFuncSetAttribute", use_function, set_attribute},
    {"a launch with another cache preference", prefer_shared_memory, launch_function},
    {"cuModuleUnload", use_function, unload_module},
    {"cuLibraryLoadData", NULL, load_library},
    {"cuLibraryGetKernel", load_library, get_kernel},
    {"a library's first launch", load_kernel, launch_kernel},
    {"the first launch of its second kernel", load_second_kernel, launch_kernel},
    {"cuKernelGetFunction", load_kernel, get_kernel_function},
    {"cuKernelGetAttribute", load_kernel, get_kernel_attribute},
    {"cuLibraryGetModule", load_library, get_library_module},
    {"cuLibraryGetGlobal", load_library, get_library_global},
    {"cuLibraryUnload", use_kernel, unload_library},
    {"a copy 20 ms after another thread began a load", join_loader, copy_beside_load},
    {"cuCtxSetLimit, to a larger stack", join_loader, raise_stack_limit},
    {"a launch that needs a larger stack", get_deeper_function, launch_function},
    {NULL, NULL, NULL},
};
