#include "interpose/memory/copies.h"

#include "interpose/memory/allocations.h"
#include "interpose/memory/memory.h"
#include "interpose/program/trace.h"

void copied_to(CUdeviceptr address, uint64_t bytes)
{
    if (allocations_overlap(address, bytes))
        trace_wrote(address, bytes);
}

void copied_to_each(const CUdeviceptr *addresses, const size_t *sizes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        copied_to(addresses[i], sizes[i]);
}

void operations_queued(const CUstreamBatchMemOpParams *operations, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct target target;
        if (target_of_operation(&operations[i], &target))
            target_written(target);
        else
            trace_opaque("an unknown operation in cuStreamBatchMemOp");
    }
}

#if CUDA_VERSION >= 12080

static void copied_in_batch(const CUDA_MEMCPY3D_BATCH_OP *copy)
{
    if (copy->dst.type == CU_MEMCPY_OPERAND_TYPE_ARRAY)
        return;
    /* Lengths are in elements, which are bytes unless they come from an array. */
    bool from_array = copy->src.type == CU_MEMCPY_OPERAND_TYPE_ARRAY;
    uint64_t element_bytes = from_array ? array_element_bytes(copy->src.op.array.array) : 1;
    if (element_bytes == 0 || copy->dst.type != CU_MEMCPY_OPERAND_TYPE_POINTER) {
        trace_opaque("a copy of unknown size in cuMemcpy3DBatchAsync");
        return;
    }
    target_written(target_of_copy_3d(&(CUDA_MEMCPY3D){
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = copy->dst.op.ptr.ptr,
        .dstPitch = multiply_saturating(copy->dst.op.ptr.rowLength, element_bytes),
        .dstHeight = copy->dst.op.ptr.layerHeight,
        .WidthInBytes = multiply_saturating(copy->extent.width, element_bytes),
        .Height = copy->extent.height,
        .Depth = copy->extent.depth,
    }));
}

void copied_3d_batch(const struct CUDA_MEMCPY3D_BATCH_OP_st *batch, size_t count)
{
    for (size_t i = 0; i < count; i++)
        copied_in_batch(&batch[i]);
}

#else

void copied_3d_batch(const struct CUDA_MEMCPY3D_BATCH_OP_st *batch, size_t count)
{
    if (batch && count > 0)
        trace_opaque("cuMemcpy3DBatchAsync, which this build's CUDA headers do not describe");
}

#endif
