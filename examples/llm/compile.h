/* Compiles CUDA C with NVRTC, which is opened only now: a warm cache never needs it. */
#ifndef LLM_COMPILE_H
#define LLM_COMPILE_H

#include <stddef.h>

/* The caller frees both. There is no cubin for a device that is newer than NVRTC. */
struct images {
    char *cubin, *ptx;
    size_t cubin_size, ptx_size;
};

struct images compile(const char *source, int architecture, int driver_version);

#endif
