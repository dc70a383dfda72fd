#include "interpose/memory/queries.h"

#include "base/driver.h"
#include "base/util.h"

struct place pointer_place(CUdeviceptr address)
{
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, managed = 0; /* pageable memory has no type */
    int device = 0;
    void *values[] = {&type, &managed, &device};
    if (CALL_OPTIONAL(PointerGetAttributes, COUNT_OF(attributes), attributes, values, address) !=
        CUDA_SUCCESS)
        return (struct place){0};
    if (managed)
        return (struct place){.managed = true};
    return (struct place){.on_device = type == CU_MEMORYTYPE_DEVICE,
                          .on_host = type == 0 || type == CU_MEMORYTYPE_HOST,
                          .device = device};
}

bool stream_only_records(CUstream stream)
{
    CUstreamCaptureStatus status;
    return cu.StreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}
