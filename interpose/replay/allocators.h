/* The rules for calls that allocate and free device memory. Streams are as MEANT. */
#ifndef INTERPOSE_REPLAY_ALLOCATORS_H
#define INTERPOSE_REPLAY_ALLOCATORS_H

#include "interpose/replay/call.h"

void allocates(struct call *call, CUdeviceptr *address, size_t bytes);
void allocates_rows(struct call *call, CUdeviceptr *address, size_t width, size_t height);
void allocates_in(struct call *call, CUstream stream, size_t bytes);

/* What a call maps, unloads or frees is found afterwards, so it needs no entry of its own. */
void changes_memory(struct call *call);
void frees(struct call *call, CUdeviceptr address);
void frees_in(struct call *call, CUstream stream, CUdeviceptr address);

#endif
