/* Translates one kernel, with the functions that it calls, into C. */
#ifndef SOFTGPU_PTX_TRANSLATE_H
#define SOFTGPU_PTX_TRANSLATE_H

#include "tools/softgpu/ptx/module.h"

struct translation {
    char *source;          /* the caller frees it */
    bool pauses;           /* its threads must be scheduled one by one */
    uint32_t shared_bytes; /* static; dynamic shared memory follows */
    uint32_t stack_bytes;  /* for each thread */
    uint32_t local_bytes;  /* the part of the stack that the PTX itself declares */
};

/* On failure the message names the line and the instruction that softgpu lacks. */
int ptx_translate(const struct ptx_module *module, const struct ptx_function *kernel,
                  struct translation *translation);

#endif
