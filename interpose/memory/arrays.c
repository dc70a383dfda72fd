/* CUDA arrays, whose bytes have no address. */
#include "base/driver.h"
#include "base/util.h"
#include "interpose/memory/blocks.h"
#include "interpose/memory/memory.h"

/* 0 for packed, compressed and video formats. */
static uint64_t element_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    switch (shape->Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return shape->NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2 * (uint64_t)shape->NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4 * (uint64_t)shape->NumChannels;
    default:
        return 0;
    }
}

uint64_t array_element_bytes(CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    return CALL_OPTIONAL(Array3DGetDescriptor, &shape, array) == CUDA_SUCCESS
               ? element_bytes(&shape)
               : 0;
}

/* The size is only reported, so it leaves out padding and a mipmap's smaller levels. */
void array_created_3d(const void *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    uint64_t elements = shape->Width * max_u64(shape->Height, 1) * max_u64(shape->Depth, 1);
    uint64_t bytes = elements * max_u64(element_bytes(shape), shape->NumChannels);
    blocks_record((uintptr_t)array,
                  (struct block){.kind = KIND_ARRAY, .bytes = bytes, .context = context_current()});
}

void array_created(CUarray array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    array_created_3d(array, &(CUDA_ARRAY3D_DESCRIPTOR){.Width = shape->Width,
                                                       .Height = shape->Height,
                                                       .Format = shape->Format,
                                                       .NumChannels = shape->NumChannels});
}
