#include "tools/bench/rig/gpu.h"

#include <dlfcn.h>
#include <sched.h>

#include "base/clock.h"
#include "base/util.h"
#include "jit/compile.h"
#include "tools/bench/figures/row.h"
#include "tools/bench/rig/program.h"

#define AWAIT_LIMIT (30 * NS_PER_S)
#define AWAIT_SPIN (50 * NS_PER_US)
#define WORD_BYTES (WORD_STRIDE * sizeof(uint32_t))

extern const char embedded_rig_cuh[];

struct gpu gpu;

const char *gpu_result_name(CUresult result)
{
    const char *name = NULL;
    cuGetErrorName(result, &name);
    return name ? name : "an unknown error";
}

void gpu_check(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        give_up("%s gave %s (%d)", call, gpu_result_name(result), (int)result);
}

void *gpu_symbol(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

int gpu_attribute(CUdevice_attribute attribute)
{
    int value;
    return cuDeviceGetAttribute(&value, attribute, gpu.device) == CUDA_SUCCESS ? value : 0;
}

void gpu_identify(void)
{
    CU(cuInit(0));
    CU(cuDeviceGet(&gpu.device, 0));
    CU(cuDeviceGetName(gpu.name, sizeof gpu.name, gpu.device));
    gpu.is_softgpu = device_is_softgpu(gpu.name);
    gpu.sm_count = (unsigned)gpu_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu.capability = 10 * gpu_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     gpu_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

static void load_kernels(const char *source)
{
    const struct jit_file files[] = {{"kernels.cu", source}, {"rig.cuh", embedded_rig_cuh}};
    static struct jit_image image;
    must(jit_compile(files, COUNT_OF(files), gpu.capability, &image));
    gpu.image = image.cubin;
    if (!gpu.image || cuModuleLoadData(&gpu.module, gpu.image) != CUDA_SUCCESS) {
        gpu.image = image.ptx;
        CU(cuModuleLoadData(&gpu.module, gpu.image));
    }
    gpu.ptx = image.ptx;
}

void gpu_open(const char *source)
{
    gpu_identify();
    CU(cuDevicePrimaryCtxRetain(&gpu.context, gpu.device));
    CU(cuCtxSetCurrent(gpu.context));
    gpu.stream = gpu_stream();
    load_kernels(source);
}

CUfunction gpu_kernel(const char *name)
{
    CUfunction kernel;
    gpu_check(cuModuleGetFunction(&kernel, gpu.module, name), name);
    return kernel;
}

CUstream gpu_stream(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

bool gpu_drain(CUstream stream, uint64_t limit)
{
    uint64_t start = clock_now();
    CUresult result;
    while ((result = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) {
        if (clock_now() - start > limit)
            return false;
        sched_yield();
    }
    gpu_check(result, "a stream's work");
    return true;
}

void gpu_fill(CUdeviceptr memory, uint64_t bytes, uint64_t seed)
{
    uint64_t count = bytes / sizeof(uint64_t);
    struct shape shape = {(unsigned)min_u64(divide_up(count, 256), 4 * gpu.sm_count), 256, 0};
    static CUfunction fill;
    if (!fill)
        fill = gpu_kernel("fill");
    CU(gpu_launch(fill, gpu.stream, shape, ARGUMENTS(memory, count, seed)));
}

CUdeviceptr gpu_memory(uint64_t bytes)
{
    CUdeviceptr memory;
    CU(cuMemAlloc(&memory, bytes));
    gpu_fill(memory, bytes, memory);
    CU(cuStreamSynchronize(gpu.stream));
    return memory;
}

struct pinned gpu_pinned(uint64_t bytes)
{
    struct pinned pinned;
    CU(cuMemHostAlloc(&pinned.host, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    CU(cuMemHostGetDevicePointer(&pinned.device, pinned.host, 0));
    memset(pinned.host, 0, bytes);
    return pinned;
}

struct word gpu_words(unsigned count)
{
    struct pinned pinned = gpu_pinned(count * WORD_BYTES);
    return (struct word){pinned.host, pinned.device};
}

struct word word_at(struct word first, unsigned index)
{
    return (struct word){first.host + (size_t)index * WORD_STRIDE,
                         first.device + index * WORD_BYTES};
}

void word_await(struct word word, uint32_t value, CUstream stream)
{
    uint64_t start = clock_now();
    while (*word.host < value) {
        uint64_t waited = clock_now() - start;
        if (waited < AWAIT_SPIN)
            continue;
        /* CUDA promises that a launch starts only to a host that keeps asking. */
        if ((gpu_drain(stream, 0) || waited > AWAIT_LIMIT) && *word.host < value)
            give_up("a kernel left a word at %u, short of %u", *word.host, value);
        sched_yield();
    }
}

struct parameters gpu_parameters(uint64_t *arguments)
{
    struct parameters parameters;
    for (size_t i = 0; i < PARAMETERS_MAX; i++)
        parameters.pointers[i] = &arguments[i];
    return parameters;
}

CUresult gpu_launch(CUfunction kernel, CUstream stream, struct shape shape, uint64_t *arguments)
{
    struct parameters parameters = gpu_parameters(arguments);
    return cuLaunchKernel(kernel, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes,
                          stream, parameters.pointers, NULL);
}
