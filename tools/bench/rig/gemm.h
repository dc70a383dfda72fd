/* bfloat16 matrix products by cuBLAS, in gpu.stream. cuBLAS is opened at run time. */
#ifndef RIG_GEMM_H
#define RIG_GEMM_H

#include <cuda.h>
#include <stdbool.h>

#define GEMM_SHAPES 3

struct gemm {
    int m, n, k;
    CUdeviceptr a, b, c;
    unsigned batch; /* how many products make a sample */
};

/* Sets up and warms up two prefill shapes and one of decoding. False, after a skip: no cuBLAS. */
bool gemm_open(struct gemm gemms[GEMM_SHAPES]);

/* Times a batch, calling `after_each` (unless NULL) as it queues them. Microseconds a product. */
double gemm_time(const struct gemm *gemm, void (*after_each)(void *context), void *context);

/* Opens NAME.so.13 or NAME.so.12, whichever the driver can run. NULL if there is none. */
void *toolkit_library(const char *name);

#endif
