/* Pointing rewritten modules at their context's card table and hold words. */
#ifndef INTERPOSE_BINDINGS_H
#define INTERPOSE_BINDINGS_H

#include "interpose/contexts.h"

/*
 * `hooks` is the address in `context` of a module's DEVICE_HOOKS_SYMBOL. Call it before any of the
 * module's kernels is queued there; it may wait for the device, and is safe during a capture. After
 * a failure they must count as opaque.
 */
int bindings_add(struct context *context, CUdeviceptr hooks);

/* Before the module is unloaded. */
void bindings_remove(struct context *context, CUdeviceptr hooks);

#endif
