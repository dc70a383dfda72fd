/* A module or a library in the driver, and the calls that differ between the two. */
#ifndef INTERPOSE_CODE_LOADED_H
#define INTERPOSE_CODE_LOADED_H

#include <stdbool.h>

#include "interpose/code/options.h"

struct loaded {
    void *handle;
    bool is_library;
};

struct kernel_needs {
    unsigned registers;
    unsigned largest_block;
};

/* Sets the handle. The message of a failure quotes the compiler. */
int loaded_open(struct loaded *loaded, const void *image, const struct jit_options *options);
void loaded_close(struct loaded loaded);

/* Has the driver compile the kernel, if it put that off. A module answers for its own device. */
int loaded_measure(struct loaded loaded, const char *kernel, CUdevice device,
                   struct kernel_needs *needs);

/* 0 if the driver cannot tell, as before CUDA 12.4. */
unsigned loaded_kernel_count(struct loaded loaded);

/* The name of one of its CUfunctions or CUkernels; NULL if the driver cannot tell. */
const char *loaded_kernel_name(struct loaded loaded, void *kernel);

/* In the current context. */
CUresult loaded_global(struct loaded loaded, const char *name, CUdeviceptr *address, size_t *bytes);

#endif
