/* Reading a PTX module, and rewriting it so that its kernels mark what they write. */
#ifndef INTERPOSE_PTX_PTX_H
#define INTERPOSE_PTX_PTX_H

#include <stddef.h>
#include <stdint.h>

#define PTX_BYTES_MAX (512u << 20)
#define PTX_OUTPUT_MAX (1u << 30)
#define PTX_ITEMS_MAX (1u << 22) /* of each kind: stores and branches, functions, labels, names */
#define PTX_DEPTH_MAX 256        /* of blocks, and of brackets */

/* Listed for a variable that a function declares, whose own name no lookup can reach. */
#define PTX_VARIABLE_OF_FUNCTION "(a function's own)"

struct ptx_kernel {
    const char *name;
    const char *opaque; /* why its writes cannot be followed, as a clause; NULL: it is traceable */
};

struct ptx_outline {
    const char *target; /* as in "sm_90a" */
    const struct ptx_kernel *kernels;
    size_t kernel_count;
    const char *const *variables; /* defined here in .global memory, and so writable by kernels */
    size_t variable_count;
};

struct ptx_module;

/*
 * `text` needs no NUL but ends at one, and must outlive the module. CONCORDIA_INVALID, with the
 * line: it is not PTX. CONCORDIA_UNSUPPORTED: it exceeds a limit.
 */
int ptx_read(const char *text, size_t length, struct ptx_module **module);
void ptx_free(struct ptx_module *module);

/* Lasts as long as the module. */
const struct ptx_outline *ptx_outline(const struct ptx_module *module);

/*
 * Writes the module with marks and hold points, ended by a NUL, for the caller to free.
 * `register_limits` is NULL, or has for each kernel the most registers that it may use, or 0.
 * CONCORDIA_UNSUPPORTED: the module can take no hooks, or would exceed a limit.
 */
int ptx_instrument(const struct ptx_module *module, const uint32_t *register_limits, char **text,
                   size_t *length);

#endif
