/* The rules for kernel launches, and the digest of a kernel with its arguments. */
#ifndef INTERPOSE_REPLAY_ARGUMENTS_H
#define INTERPOSE_REPLAY_ARGUMENTS_H

#include "interpose/replay/call.h"

/* Adds to the call's digests. Its `func` may be a CUkernel. */
void digest_kernel(struct call *call, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel);

/* The older form, with whichever of its two handles names the kernel. */
CUDA_KERNEL_NODE_PARAMS_v1 kernel_of_node(const CUDA_KERNEL_NODE_PARAMS_v2 *node);

/* For one that was digested with no doubt. Returns the size; `buffer` may be NULL. */
size_t arguments_pack(const CUDA_KERNEL_NODE_PARAMS_v1 *kernel, char *buffer);

/* Streams are as MEANT. */
void launches_kernel(struct call *call, CUstream stream, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel);
void launches_configured(struct call *call, CUstream stream, const CUlaunchConfig *config,
                         CUfunction function, void **parameters, void **extra);
void sets_attribute(struct call *call, void *handle, CUfunction_attribute attribute, int value);

#endif
