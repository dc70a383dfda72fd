/*
 * CONCORDIA_ADDRESSES=fixed: cuMemAlloc served from a range that every run reserves at the same
 * address, so that the same calls get the same pointers. Any thread may call, from a hook.
 */
#ifndef INTERPOSE_MEMORY_ARENA_H
#define INTERPOSE_MEMORY_ARENA_H

#include "interpose/program/contexts.h"

/* In the current context. CUDA_ERROR_NOT_SUPPORTED: let the driver choose the address after all. */
CUresult arena_allocate(CUdeviceptr *address, size_t bytes);

/* CUDA_ERROR_NOT_SUPPORTED: it is not one of ours. */
CUresult arena_free(CUdeviceptr address);

/* A mapping would outlive its context, where an allocation does not. */
void arena_forget_context(const struct context *context);

#endif
