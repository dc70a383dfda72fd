#include "gpu.h"

#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "cache.h"
#include "compile.h"
#include "messages.h"

extern const char embedded_batch_h[], embedded_kernels_cu[];

void gpu_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    cuGetErrorName(result, &name);
    die("%.*s failed: %s (%d)", (int)strcspn(call, "("), call, name ? name : "unknown", result);
}

void gpu_open(struct gpu *gpu, int local_rank)
{
    CUcontext context;
    int devices;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&devices));
    CHECK(cuDeviceGet(&gpu->device, devices ? local_rank % devices : 0));
    CHECK(cuDeviceGetName(gpu->name, sizeof gpu->name, gpu->device));
    CHECK(cuDevicePrimaryCtxRetain(&context, gpu->device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&gpu->stream, CU_STREAM_NON_BLOCKING));
}

void gpu_close(struct gpu *gpu)
{
    CHECK(cuModuleUnload(gpu->module));
    CHECK(cuStreamDestroy(gpu->stream));
    CHECK(cuDevicePrimaryCtxRelease(gpu->device));
}

CUdeviceptr gpu_allocate(size_t size, const char *purpose)
{
    CUdeviceptr memory;
    CUresult result = cuMemAlloc(&memory, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        die("the device has no room for %s (%zu MiB)", purpose, size >> 20);
    gpu_check(result, "cuMemAlloc");
    return memory;
}

/* As in sm_90. */
static int architecture(const struct gpu *gpu)
{
    int major, minor;
    CHECK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device));
    CHECK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device));
    return 10 * major + minor;
}

static void compile_and_load(struct gpu *gpu, const char *source, int driver_version)
{
    struct images images = compile(source, architecture(gpu), driver_version);
    if (images.cubin && !gpu->wants_ptx &&
        cuModuleLoadData(&gpu->module, images.cubin) == CUDA_SUCCESS) {
        cache_write(source, images.cubin, images.cubin_size);
    } else {
        CHECK(cuModuleLoadData(&gpu->module, images.ptx));
        cache_write(source, images.ptx, images.ptx_size);
    }
    free(images.cubin);
    free(images.ptx);
}

void gpu_load_kernels(struct gpu *gpu, const char *prelude)
{
    /* The source is the cache's key, so it opens with all else that decides the image. */
    int driver_version;
    CHECK(cuDriverGetVersion(&driver_version));
    char *source = format_text("// %s, sm_%d, driver %d%s\n%s%s#line 1\n%s", gpu->name,
                               architecture(gpu), driver_version, gpu->wants_ptx ? ", PTX" : "",
                               prelude, embedded_batch_h, embedded_kernels_cu);
    void *image = cache_read(source);
    if (!image || cuModuleLoadData(&gpu->module, image) != CUDA_SUCCESS)
        compile_and_load(gpu, source, driver_version);
    free(image);
    free(source);
}

CUfunction gpu_kernel(const struct gpu *gpu, const char *name)
{
    CUfunction kernel;
    int threads;
    CHECK(cuModuleGetFunction(&kernel, gpu->module, name));
    CHECK(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel));
    return kernel;
}
