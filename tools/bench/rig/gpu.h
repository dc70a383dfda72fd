/* The device under measurement: its context, our kernels, and memory. Failures end the process. */
#ifndef RIG_GPU_H
#define RIG_GPU_H

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CU(call) gpu_check((call), #call)

/* Makes a call that a driver may lack; the result is then CUDA_ERROR_NOT_SUPPORTED. */
#define CU_IF_PRESENT(name, ...)                                             \
    (gpu_symbol(SYMBOL_NAME(name))                                           \
         ? ((__typeof__(&(name)))gpu_symbol(SYMBOL_NAME(name)))(__VA_ARGS__) \
         : CUDA_ERROR_NOT_SUPPORTED)
#define SYMBOL_NAME(name) #name

/* Runs `call` unless an earlier step has failed. */
#define THEN(result, call) ((result) = (result) == CUDA_SUCCESS ? (call) : (result))

struct gpu {
    CUdevice device;
    char name[128];
    bool is_softgpu;
    unsigned sm_count;
    int capability; /* such as 90 */
    CUcontext context;
    CUstream stream;
    const void *image; /* our kernels, in the form that this driver took */
    const char *ptx;
    CUmodule module;
};

extern struct gpu gpu;

/* Fills in all from device to capability, and creates no context. */
void gpu_identify(void);

/* Fills in the rest. `source` holds the kernels, and includes "rig.cuh". */
void gpu_open(const char *source);

void gpu_check(CUresult result, const char *call);
const char *gpu_result_name(CUresult result);
void *gpu_symbol(const char *name);

/* Zero if the driver does not know it. */
int gpu_attribute(CUdevice_attribute attribute);

CUfunction gpu_kernel(const char *name);
CUstream gpu_stream(void); /* a new one, that does not wait for the legacy stream */

/* Whether a stream finished within `limit` nanoseconds. */
bool gpu_drain(CUstream stream, uint64_t limit);

/* Device memory, filled as by gpu_fill. */
CUdeviceptr gpu_memory(uint64_t bytes);

/* Queues in gpu.stream the writing of random bfloat16 values; zeros would flatter a GEMM. */
void gpu_fill(CUdeviceptr memory, uint64_t bytes, uint64_t seed);

struct pinned {
    void *host;
    CUdeviceptr device;
};

struct pinned gpu_pinned(uint64_t bytes); /* zeroed */

/* A word that host and device both see. Those of an array are WORD_STRIDE words apart. */
struct word {
    _Atomic uint32_t *host;
    CUdeviceptr device;
};

#define WORD_STRIDE 32

struct word gpu_words(unsigned count); /* zeroed */
struct word word_at(struct word first, unsigned index);

/* Waits for the kernel in `stream` to raise a word to `value`. */
void word_await(struct word word, uint32_t value, CUstream stream);

struct shape {
    unsigned blocks, threads, shared_bytes;
};

/* Every parameter of our kernels is 64 bits wide. */
#define PARAMETERS_MAX 8
#define ARGUMENTS(...) ((uint64_t[PARAMETERS_MAX]){__VA_ARGS__})
#define ONE_THREAD ((struct shape){1, 1, 0})

struct parameters {
    void *pointers[PARAMETERS_MAX];
};

struct parameters gpu_parameters(uint64_t *arguments);
CUresult gpu_launch(CUfunction kernel, CUstream stream, struct shape shape, uint64_t *arguments);

#endif
