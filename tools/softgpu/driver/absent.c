/* Calls on kinds of thing that softgpu never makes, which Concordia and its tests look up. */
#include "tools/softgpu/driver/entry.h"

ENTRY(CONTEXT, cuArray3DGetDescriptor, _v2, 3020, (CUDA_ARRAY3D_DESCRIPTOR * shape, CUarray array),
      (shape, array))
{
    return shape && array ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(CONTEXT, cuLibraryGetManaged, , 12000,
      (CUdeviceptr * address, size_t *bytes, CUlibrary library, const char *name),
      (address, bytes, library, name))
{
    return (address || bytes) && library && name ? CUDA_ERROR_NOT_FOUND : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphMemAllocNodeGetParams, , 11040,
      (CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *allocation), (node, allocation))
{
    (void)node, (void)allocation;
    return CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphMemFreeNodeGetParams, , 11040, (CUgraphNode node, CUdeviceptr *address),
      (node, address))
{
    (void)node, (void)address;
    return CUDA_ERROR_INVALID_VALUE;
}

ENTRY(CONTEXT, cuGraphicsUnregisterResource, , 3000, (CUgraphicsResource resource), (resource))
{
    return resource ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
}
