/* A program under the preload library: its device, its kernels, and what its store holds. */
#ifndef TESTS_TRACE_HARNESS_H
#define TESTS_TRACE_HARNESS_H

#include <cuda.h>

#include "store/inspect.h"
#include "tests/core/fixture.h"

#define CU(call) ck_assert_int_eq(call, CUDA_SUCCESS)
#define ARGUMENTS(...) ((void *[]){__VA_ARGS__})
#define CARD (UINT64_C(4096))
#define STORE "store" /* its name in the scratch folder */

/*
 * Each kernel takes an address and a word. `poke` stores the one at the other; `hidden` does so
 * through a pointer, and is opaque; `count` adds the word to the module's variable `total`.
 */
extern const char embedded_kernels_ptx[];

extern struct gpu {
    CUcontext context;
    CUstream stream; /* non-blocking */
    CUmodule module;
} gpu;

/* Set any variables first. From here on, standard error is kept for expect_said. */
void gpu_start(void);

/* Its two halves. */
void keep_messages(void);
void gpu_start_aloud(void);

bool on_softgpu(void);

CUdeviceptr zeros(size_t bytes);
CUfunction kernel(const char *name);
void launch(CUfunction function, CUstream stream, CUdeviceptr address, uint32_t word);
void poke(CUdeviceptr address, uint32_t word);

/* Waits for the context, and copies memory to a buffer that lasts until the next call. */
const void *download(CUdeviceptr address, size_t bytes);

/* Fills memory by a call that the preload library does not see. */
void write_unseen(CUdeviceptr address, unsigned char value, size_t bytes);

/* Standard error has had this many lines with these words. NULL stands for any line. */
void expect_said(const char *words, unsigned times);

struct store_activity activity_of(const char *name);

/* ---- For programs that call the API: one traced region over fresh memory ---- */

#define TRACED_BYTES (3 * MIB)

extern struct traced {
    concordia_store *store;
    concordia_region *region;
    CUdeviceptr memory;
    uint64_t step;
} traced;

/* Commits until the region is sealed and tracing is in force. */
void traced_open(void);

/* Each waits for the context, commits, and finds all of the memory in the store. */
void expect_traced(void);
void expect_hashed(const char *reason);

#endif
