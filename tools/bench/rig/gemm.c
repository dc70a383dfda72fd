#include "tools/bench/rig/gemm.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/clock.h"
#include "tools/bench/figures/samples.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

/* From cublas_api.h and library_types.h, which a machine that builds this need not have. */
enum {
    CUBLAS_OP_N = 0,
    CUBLAS_OP_T = 1,
    CUDA_R_16BF = 14,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_GEMM_DEFAULT = -1
};

static struct {
    int (*create)(void **handle);
    int (*set_stream)(void *handle, CUstream stream);
    int (*multiply)(void *handle, int a_op, int b_op, int m, int n, int k, const void *alpha,
                    const void *a, int a_type, int a_stride, const void *b, int b_type,
                    int b_stride, const void *beta, void *c, int c_type, int c_stride,
                    int compute_type, int algorithm);
    void *handle;
} cublas;

void *toolkit_library(const char *name)
{
    int version;
    CU(cuDriverGetVersion(&version));
    void *library = NULL;
    for (int major = version / 1000; major >= 12 && !library; major--) {
        char file[64];
        snprintf(file, sizeof file, "%s.so.%d", name, major);
        library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

static bool start_cublas(void)
{
    void *library = toolkit_library("libcublas");
    if (!library) {
        skip("no cuBLAS: %s", dlerror());
        return false;
    }
    cublas.create = dlsym(library, "cublasCreate_v2");
    cublas.set_stream = dlsym(library, "cublasSetStream_v2");
    cublas.multiply = dlsym(library, "cublasGemmEx");
    if (!cublas.create || !cublas.set_stream || !cublas.multiply)
        give_up("cuBLAS lacks a function: %s", dlerror());
    int status = cublas.create(&cublas.handle);
    if (status == 0)
        status = cublas.set_stream(cublas.handle, gpu.stream);
    if (status)
        skip("cuBLAS does not start on this driver (status %d)", status);
    return status == 0;
}

double gemm_time(const struct gemm *gemm, void (*after_each)(void *context), void *context)
{
    const float one = 1, zero = 0;
    uint64_t start = clock_now();
    for (unsigned i = 0; i < gemm->batch; i++) {
        int status = cublas.multiply(cublas.handle, CUBLAS_OP_T, CUBLAS_OP_N, gemm->m, gemm->n,
                                     gemm->k, &one, (void *)gemm->a, CUDA_R_16BF, gemm->k,
                                     (void *)gemm->b, CUDA_R_16BF, gemm->k, &zero, (void *)gemm->c,
                                     CUDA_R_16BF, gemm->m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
        if (status)
            give_up("cublasGemmEx gave status %d", status);
        if (after_each)
            after_each(context);
    }
    CU(cuStreamSynchronize(gpu.stream));
    return us_since(start) / gemm->batch;
}

static CUdeviceptr matrix(int rows, int columns)
{
    return gpu_memory((uint64_t)rows * (uint64_t)columns * sizeof(uint16_t));
}

bool gemm_open(struct gemm gemms[GEMM_SHAPES])
{
    /* Each batch takes 5 to 30 ms on an H100. The last two are an 8B model's MLP. */
    static const struct gemm shapes[GEMM_SHAPES] = {{.m = 8192, .n = 8192, .k = 8192, .batch = 20},
                                                    {.m = 14336, .n = 2048, .k = 4096, .batch = 60},
                                                    {.m = 14336, .n = 16, .k = 4096, .batch = 120}};
    if (!start_cublas())
        return false;
    int shrink = (int)scaled(1, 16);
    for (size_t i = 0; i < GEMM_SHAPES; i++) {
        struct gemm *gemm = &gemms[i];
        gemm->m = shapes[i].m / shrink;
        gemm->n = shapes[i].n / shrink;
        gemm->k = shapes[i].k / shrink;
        gemm->batch = shapes[i].batch / (unsigned)shrink;
        gemm->a = matrix(gemm->m, gemm->k);
        gemm->b = matrix(gemm->n, gemm->k);
        gemm->c = matrix(gemm->m, gemm->n);
        gemm_time(gemm, NULL, NULL);
    }
    return true;
}
