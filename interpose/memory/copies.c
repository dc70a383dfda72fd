#include "interpose/memory/copies.h"

#include "interpose/memory/allocations.h"
#include "interpose/memory/memory.h"
#include "interpose/memory/queries.h"
#include "interpose/trace.h"

/* A download leaves no work behind, and changes nothing that a commit would log. */
static struct plan plan_copy(CUstream stream, bool downloads)
{
    return downloads ? then_waits(passes()) : queued_in(stream, passes());
}

static bool is_source_on_device(CUmemorytype type, CUdeviceptr address)
{
    return type == CU_MEMORYTYPE_UNIFIED ? pointer_place(address).on_device
                                         : type != CU_MEMORYTYPE_HOST;
}

static bool is_target_on_host(CUmemorytype type, const void *host, CUdeviceptr address)
{
    if (type == CU_MEMORYTYPE_UNIFIED)
        return pointer_place(address).on_host;
    return type == CU_MEMORYTYPE_HOST && !allocations_overlap((uintptr_t)host, 1);
}

#define DOWNLOADS(copy)                                               \
    ((copy) && (copy)->WidthInBytes > 0 && (copy)->Height > 0 &&      \
     is_source_on_device((copy)->srcMemoryType, (copy)->srcDevice) && \
     is_target_on_host((copy)->dstMemoryType, (copy)->dstHost, (copy)->dstDevice))

struct plan copies_to_host(CUstream stream, const void *to, size_t bytes)
{
    return plan_copy(stream, bytes > 0 && is_target_on_host(CU_MEMORYTYPE_HOST, to, 0));
}

struct plan copies(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return plan_copy(stream,
                     bytes > 0 && pointer_place(to).on_host && pointer_place(from).on_device);
}

struct plan copies_2d(CUstream stream, const CUDA_MEMCPY2D *copy)
{
    return plan_copy(stream, DOWNLOADS(copy));
}

struct plan copies_3d(CUstream stream, const CUDA_MEMCPY3D *copy)
{
    return plan_copy(stream, DOWNLOADS(copy) && copy->Depth > 0);
}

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
