#include "interpose/hooks/copy_plans.h"

#include "interpose/memory/allocations.h"
#include "interpose/memory/queries.h"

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
