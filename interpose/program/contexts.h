/* The CUDA contexts that the program has used. Any thread may call, from a hook. */
#ifndef INTERPOSE_PROGRAM_CONTEXTS_H
#define INTERPOSE_PROGRAM_CONTEXTS_H

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Never freed, and never reused: a context that comes back under the same handle is a new one. */
struct context {
    CUcontext handle;
    CUdevice device;
    unsigned number; /* from 0, in the order of first use */
    atomic_bool destroyed;
    struct context *_Atomic next;

    atomic_bool is_primary;
    atomic_uint retains;     /* that we have seen */
    atomic_uint attachments; /* beyond its creator's */
    const void *_Atomic green;
    struct bindings *_Atomic bindings;
    _Atomic CUstream own_stream;
};

/* NULL if there is none. Cheap enough for every launch. */
struct context *context_current(void);
struct context *context_of(CUcontext handle);

/* The same, but only among those that are known already. */
struct context *context_find(CUcontext handle);
struct context *context_primary_of(CUdevice device);

/* The living context after `context`, or the first if it is NULL. */
struct context *context_next(const struct context *context);

/* How many contexts have ever been used. */
unsigned context_count(void);

/* In the context: a stream that waits for none of the program's, made at the first call. */
CUresult context_own_stream(struct context *context, CUstream *stream);

/* ---- For the table ---- */

void context_retained(CUcontext primary);
void context_attached(CUcontext handle);

/* A green context is destroyed by another handle than it is used by. */
void context_is_green(CUcontext handle, const void *green);
CUcontext context_of_green(const void *green);

#endif
