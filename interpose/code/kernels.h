/* What is known of the kernel behind a CUfunction or CUkernel. Any thread may call, from a hook. */
#ifndef INTERPOSE_CODE_KERNELS_H
#define INTERPOSE_CODE_KERNELS_H

#include "interpose/code/handles.h"
#include "interpose/program/contexts.h"

/*
 * Readies a kernel to be queued in `context`, which the first time may wait for the device. Returns
 * NULL if it marks all that it writes. Otherwise returns a phrase for trace_opaque, which lasts
 * until its module is unloaded.
 */
const char *kernel_prepare(struct context *context, const void *handle);

/*
 * The same, in the context where a launch into `stream` runs. After the first time this takes no
 * lock, and asks the driver only for a CUkernel's context. The entry's `home` is that context.
 * NULL: the kernel is opaque, and KERNEL_UNKNOWN is all that can be said of it.
 */
struct handle *kernel_for_launch(const void *handle, CUstream stream);

#define KERNEL_UNKNOWN "a kernel that was not seen being loaded"

#endif
