/* What an address is. */
#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/driver/entry.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/driver/module.h"
#include "tools/softgpu/machine/pages.h"

ENTRY(CONTEXT, cuMemGetAddressRange, _v2, 3020,
      (CUdeviceptr * base, size_t *bytes, CUdeviceptr address), (base, bytes, address))
{
    const struct allocation *allocation = pages_owner(address);

    if (!allocation)
        return CUDA_ERROR_NOT_FOUND;

    CUdeviceptr start = allocation->address;
    size_t size = allocation->bytes;
    module_narrow_to_variable(allocation->object.owner, address, &start, &size);
    if (base)
        *base = start;
    if (bytes)
        *bytes = size;
    return CUDA_SUCCESS;
}

/* Memory that the driver does not know has zeros for all its attributes. */
static CUresult give_attribute(const struct allocation *allocation, CUpointer_attribute attribute,
                               void *place)
{
    unsigned *value = place;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return GIVE((CUcontext *)place, allocation ? context_owning(&allocation->object) : NULL);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return GIVE(value, !allocation                       ? 0
                           : allocation->place == PLACE_HOST ? CU_MEMORYTYPE_HOST
                                                             : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return GIVE(value, allocation && allocation->place == PLACE_MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return GIVE(value, allocation ? allocation->ordinal : 0);
    default:
        return lacks("this attribute of a pointer");
    }
}

ENTRY(HEALTHY, cuPointerGetAttributes, , 7000,
      (unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address),
      (count, attributes, values, address))
{
    CUdeviceptr pinned = memory_pinned_address((void *)address, 1);
    const struct allocation *allocation = pages_owner(pinned ? pinned : address);
    CUresult result = attributes && values ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    for (unsigned i = 0; !result && i < count; i++)
        result = give_attribute(allocation, attributes[i], values[i]);
    return result;
}
