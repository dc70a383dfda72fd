/* A context, a stream and memory on whichever driver the loader finds. */
#ifndef TESTS_CORE_GPU_H
#define TESTS_CORE_GPU_H

#include <cuda.h>

#include "tests/core/fixture.h"

#define CU(call) expect_cuda(call, #call, __LINE__)
void expect_cuda(CUresult result, const char *call, int line);

extern CUstream stream;

/*
 * `executor` is a value of CONCORDIA_EXECUTOR. No park is announced, so a call that waits for all
 * kernels ends only by the executor's idle exit, unless the test brackets it.
 */
void gpu_start(const char *executor);

/* Takes the clock out of a test: the executor leaves only when it is told to. */
void gpu_disable_timeouts(void);

CUstream gpu_stream(void);
CUdeviceptr gpu_allocate(size_t bytes);
void gpu_upload(CUdeviceptr target, const void *source, size_t bytes);
void gpu_download(void *target, CUdeviceptr source, size_t bytes);

/* A word that holds streams until the test lets them go. */
struct latch {
    _Atomic uint32_t *word;
    CUdeviceptr address;
};

struct latch latch_make(void);
void latch_hold(struct latch latch, CUstream held);
void latch_release(struct latch latch);

/* Polls until a counter has reached a value. */
void await_counter(concordia_store *store, const char *name, uint64_t value);

#endif
