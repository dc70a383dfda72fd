/* The plans of interpose/table/copies.def that take more than a line. */
#ifndef INTERPOSE_HOOKS_COPY_PLANS_H
#define INTERPOSE_HOOKS_COPY_PLANS_H

#include "interpose/hooks/plan.h"

/*
 * For copies without a stream. Only one from a device to the host is sure to be done when it
 * returns: any other may still be on its way, and an empty one waits for nothing.
 */
struct plan copies_to_host(CUstream stream, const void *to, size_t bytes);
struct plan copies(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t bytes);
struct plan copies_2d(CUstream stream, const CUDA_MEMCPY2D *copy);
struct plan copies_3d(CUstream stream, const CUDA_MEMCPY3D *copy);

#endif
