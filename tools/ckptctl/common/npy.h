/* NumPy's .npy format, version 1. */
#ifndef CKPTCTL_NPY_H
#define CKPTCTL_NPY_H

#include <stdint.h>
#include <stdio.h>

#include "tools/ckptctl/common/command.h"

#define NPY_DIMS_MAX 16
#define NPY_REST UINT64_MAX /* as a dimension: whatever the others leave */

struct npy_type {
    const char *name, *description;
    unsigned bytes;
    bool widens; /* NumPy has no bfloat16, so each becomes the float32 that it is the top half of */
};

struct npy_shape {
    uint64_t dims[NPY_DIMS_MAX];
    unsigned count;
};

extern const struct value_type dtype_type; /* const struct npy_type * */
extern const struct value_type shape_type; /* struct npy_shape */

/* Fills in the open dimension. With no shape the array is flat. */
int npy_fit(const struct npy_type *type, struct npy_shape *shape, uint64_t bytes);

void npy_write_header(FILE *to, const struct npy_type *type, const struct npy_shape *shape);
void npy_write_elements(FILE *to, const struct npy_type *type, const unsigned char *bytes,
                        size_t length);

#endif
