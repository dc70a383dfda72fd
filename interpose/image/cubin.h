/* What a cubin says about its kernels and variables. */
#ifndef INTERPOSE_IMAGE_CUBIN_H
#define INTERPOSE_IMAGE_CUBIN_H

#include <stddef.h>
#include <stdint.h>

struct cubin_parameter {
    uint32_t offset, bytes;
};

struct cubin_kernel {
    char *name;
    uint32_t registers;
    struct cubin_parameter *parameters; /* first to last */
    size_t parameter_count;
};

struct cubin {
    unsigned abi, architecture;
    char variant; /* 'a' or 0: only a fatbin tells a family's cubin from a plain one */
    struct cubin_kernel *kernels;
    size_t kernel_count;
    char **variables; /* defined here in global memory, and so writable by kernels */
    size_t variable_count;
};

/*
 * Free it whatever the outcome. It does not point into `bytes`. CONCORDIA_INVALID: it is damaged.
 * CONCORDIA_UNSUPPORTED: libelf is missing, or the ABI is neither 7 nor 8.
 */
int cubin_read(const void *bytes, size_t length, struct cubin *cubin);
void cubin_free(struct cubin *cubin);

#endif
