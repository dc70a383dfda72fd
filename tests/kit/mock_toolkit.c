/*
 * Stands in for both cuBLAS and CUPTI, which do not run on softgpu, so that the kit's code for them
 * runs too. A GEMM checks its operands and launches an empty kernel. With MOCK_HIDDEN_KERNELS set,
 * it also reports one that passed no public entry point.
 */
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define EXPORT(type, name, ...) \
    type name(__VA_ARGS__);     \
    type name(__VA_ARGS__)

enum {
    OP_N = 0,
    OP_T = 1,
    BF16 = 14,
    COMPUTE_32F = 68,
    INVALID_VALUE = 7,
    KERNEL_RECORD = 10,
    NO_MORE_RECORDS = 12
};

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
                          ".visible .entry gemm()\n{\nret;\n}\n";

static CUfunction kernel;
static CUstream gemm_stream;
static size_t kernels_run;
static void (*request_buffer)(uint8_t **, size_t *, size_t *);
static void (*return_buffer)(CUcontext, uint32_t, uint8_t *, size_t, size_t);

EXPORT(int, cublasCreate_v2, void **handle)
{
    CUmodule module;
    *handle = &kernel;
    return cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&kernel, module, "gemm");
}

EXPORT(int, cublasSetStream_v2, void *handle, CUstream stream)
{
    gemm_stream = stream;
    return handle == &kernel ? 0 : INVALID_VALUE;
}

/* A column-major matrix, before `op` is applied to give it `rows` and `columns`. */
static bool is_matrix(const void *matrix, int type, int stride, int op, int rows, int columns)
{
    CUdeviceptr base;
    size_t bytes;
    return type == BF16 && cuMemGetAddressRange(&base, &bytes, (CUdeviceptr)matrix) == 0 &&
           stride >= (op == OP_T ? columns : rows) &&
           (size_t)stride * (size_t)(op == OP_T ? rows : columns) * 2 <= bytes;
}

EXPORT(int, cublasGemmEx, void *handle, int a_op, int b_op, int m, int n, int k, const float *alpha,
       const void *a, int a_type, int a_stride, const void *b, int b_type, int b_stride,
       const float *beta, void *c, int c_type, int c_stride, int compute_type, int algorithm)
{
    if (handle != &kernel || *alpha == 0 || *beta != 0 || compute_type != COMPUTE_32F ||
        algorithm != -1 || !is_matrix(a, a_type, a_stride, a_op, m, k) ||
        !is_matrix(b, b_type, b_stride, b_op, k, n) || !is_matrix(c, c_type, c_stride, OP_N, m, n))
        return INVALID_VALUE;
    kernels_run += getenv("MOCK_HIDDEN_KERNELS") ? 2 : 1;
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, gemm_stream, NULL, NULL);
}

EXPORT(int, cuptiActivityRegisterCallbacks, __typeof__(request_buffer) request,
       __typeof__(return_buffer) complete)
{
    request_buffer = request;
    return_buffer = complete;
    return 0;
}

EXPORT(int, cuptiActivityEnable, int kind)
{
    return kind != KERNEL_RECORD;
}

EXPORT(int, cuptiActivityFlushAll, uint32_t flags)
{
    (void)flags;
    uint8_t *buffer;
    size_t size, most_records, used = kernels_run * sizeof(int);
    request_buffer(&buffer, &size, &most_records);
    if (used > size)
        abort();
    while (kernels_run > 0)
        ((int *)buffer)[--kernels_run] = KERNEL_RECORD;
    return_buffer(NULL, 0, buffer, size, used);
    return 0;
}

EXPORT(int, cuptiActivityGetNextRecord, uint8_t *buffer, size_t used, int **record)
{
    *record = *record ? *record + 1 : (int *)buffer;
    return (uint8_t *)*record < buffer + used ? 0 : NO_MORE_RECORDS;
}
