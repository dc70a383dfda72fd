/* What is known of the kernel behind a CUfunction or CUkernel. Any thread may call, from a hook. */
#ifndef INTERPOSE_CODE_KERNELS_H
#define INTERPOSE_CODE_KERNELS_H

#include "interpose/contexts.h"

/*
 * Readies a kernel to be queued in `context`, which the first time may wait for the device. Returns
 * NULL if it marks all that it writes. Otherwise returns a phrase for trace_opaque, which lasts
 * until its module is unloaded.
 */
const char *kernel_prepare(struct context *context, const void *handle);

/* Without a driver call: the context is gone, and its modules with it. */
void kernels_forget_context(const struct context *context);

#endif
