/* Contexts, which own a client's streams, events, modules and memory. */
#ifndef SOFTGPU_DRIVER_CONTEXT_H
#define SOFTGPU_DRIVER_CONTEXT_H

#include "tools/softgpu/driver/entry.h"
#include "tools/softgpu/driver/object.h"

struct CUctx_st {
    struct object object;
    bool active;
    CUdevice ordinal;
    CUstream streams; /* see stream.h */
    size_t limits[CU_LIMIT_MAX];
};

/* NULL if the thread has none, or if it has been destroyed. */
CUcontext context_current(void);

/* The context that an object is destroyed with. Pooled and mapped memory has none. */
CUcontext context_owning(const struct object *object);

#endif
