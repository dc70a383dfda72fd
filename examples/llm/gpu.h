/* The device: its context, the engine's one stream, and its one module of kernels. */
#ifndef LLM_GPU_H
#define LLM_GPU_H

#include <cuda.h>
#include <stdbool.h>

struct gpu {
    char name[128];
    CUdevice device;
    CUstream stream;
    CUmodule module;
    bool wants_ptx; /* which the preload library can rewrite, unlike a cubin */
};

/* A failed context cannot be revived, so any driver error ends the process. */
#define CHECK(call) gpu_check(call, #call)
void gpu_check(CUresult result, const char *call);

/* Ranks take the devices in turn, so one that is shown a single device takes that. */
void gpu_open(struct gpu *gpu, int local_rank);
void gpu_close(struct gpu *gpu);

CUdeviceptr gpu_allocate(size_t size, const char *purpose);

/* Loads kernels.cu, compiled after the #define lines in `prelude`. */
void gpu_load_kernels(struct gpu *gpu, const char *prelude);

/* Loaded at once, so that its first launch is as quick as any other. */
CUfunction gpu_kernel(const struct gpu *gpu, const char *name);

/* Queues x by y blocks of `threads`. The rest are pointers to the kernel's arguments. */
#define LAUNCH(gpu, kernel, x, y, threads, ...)                                \
    gpu_check(cuLaunchKernel(kernel, x, y, 1, threads, 1, 1, 0, (gpu)->stream, \
                             (void **)(const void *[]){__VA_ARGS__}, NULL),    \
              "cuLaunchKernel")

#endif
