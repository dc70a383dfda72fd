/* The effects of interpose/table/copies.def that take more than a line. */
#ifndef INTERPOSE_MEMORY_COPIES_H
#define INTERPOSE_MEMORY_COPIES_H

#include "interpose/memory/targets.h"
#include "interpose/table/contract.h"

/*
 * For targets that may be the host's, which would only crowd the epoch's list. With unified
 * addresses, even one that is declared to be the host's may turn out not to be.
 */
void copied_to(CUdeviceptr address, uint64_t bytes);
void copied_to_each(const CUdeviceptr *addresses, const size_t *sizes, size_t count);

void copied_3d_batch(const struct CUDA_MEMCPY3D_BATCH_OP_st *batch, size_t count);
void operations_queued(const CUstreamBatchMemOpParams *operations, unsigned count);

#endif
