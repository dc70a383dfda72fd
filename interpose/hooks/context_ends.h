/* For the table: the end of a context, which every part that keeps things in it must hear of. */
#ifndef INTERPOSE_HOOKS_CONTEXT_ENDS_H
#define INTERPOSE_HOOKS_CONTEXT_ENDS_H

#include <cuda.h>

/* These come before the call, while our own things in the context can still be freed. */
void context_will_end(CUcontext handle);
void context_will_be_detached(CUcontext handle);
void context_will_be_released(CUdevice device);
void context_will_be_reset(CUdevice device);
void context_green_will_end(const void *green);

/* And these after it. */
void context_ended(CUcontext handle);
void context_detached(CUcontext handle);
void context_primary_may_have_ended(CUdevice device);
void context_was_reset(CUdevice device);
void context_green_ended(const void *green);

#endif
