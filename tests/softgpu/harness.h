/* What softgpu's tests share: a context, kernels, and a kernel that spins until it is released. */
#ifndef TESTS_SOFTGPU_HARNESS_H
#define TESTS_SOFTGPU_HARNESS_H

#include <cuda.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/util.h"
#include "tests/support/support.h"

#define OK(call) ck_assert_int_eq(call, CUDA_SUCCESS)
#define FAILS(call, error) ck_assert_int_eq(call, CUDA_ERROR_##error)
#define ARGUMENTS(...) ((void *[]){__VA_ARGS__})

/* A module whose one kernel, k, takes a pointer in %p. */
#define PTX_HEADER ".version 8.0\n.target sm_90\n.address_size 64\n"
#define PTX_KERNEL(body)                                                                   \
    PTX_HEADER ".visible .entry k(.param .u64 pointer) {\n.reg .b64 %p; ld.param.u64 %p, " \
               "[pointer];\n" body "\nret;\n}\n"

/* Long enough for work that is wrongly free to run to have done so, on a quiet machine. */
#define A_WHILE (40 * NS_PER_MS)

CUcontext start_context(void);
CUstream new_stream(void); /* non-blocking */
CUdeviceptr new_zeros(size_t bytes);
void read_back(void *to, CUdeviceptr from, size_t bytes); /* after all the device's work */
uint32_t read_word(CUdeviceptr from);

/* The PTX of kernels.cu, and one of its kernels, loaded so that launching it does not wait. */
const char *kernels_ptx(void);
CUfunction kernel(const char *name);
CUfunction ptx_kernel(const char *ptx);
CUresult launch(CUfunction function, unsigned blocks, unsigned threads, CUstream stream,
                void **arguments);

/* A page of registered host memory. */
struct words {
    _Atomic uint32_t *host;
    CUdeviceptr device;
};

struct words new_words(void);
void await_word(struct words words, unsigned index, uint32_t value);

/* Starts `spin` in the stream and waits until it runs. It ends when words.host[0] is set. */
void start_spinner(CUstream stream, struct words words);

/* Sends standard error to a file, and checks what has been written to it. */
void capture_messages(void);
void assert_message(const char *part);

#endif
