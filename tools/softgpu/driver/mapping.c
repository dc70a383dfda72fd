/* Virtual memory management: reserved addresses, backings, and mappings of the one to the other. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tools/softgpu/driver/entry.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/machine/pages.h"
#include "tools/softgpu/machine/settings.h"

#define GRANULARITY ((size_t)1 << PAGE_BITS)

struct backing {
    struct object object;
    char *memory;
    size_t bytes;
    CUdevice ordinal;
    unsigned references; /* the client's handle, and each mapping */
};

/* A reservation, or one of the mappings that it owns. */
struct stretch {
    struct allocation allocation;
    struct backing *backing;
};

static void finish_backing(void *object)
{
    struct backing *backing = object;

    munmap(backing->memory, backing->bytes);
    free(backing);
}

static void release(struct backing *backing)
{
    if (--backing->references == 0)
        object_destroy(backing);
}

static void finish_stretch(void *object)
{
    struct stretch *stretch = object;
    const struct allocation *range = &stretch->allocation;

    pages_reserve(range->address, range->bytes, range->object.owner);
    if (stretch->backing)
        release(stretch->backing);
    free(stretch);
}

static const struct kind backing_kind = {finish_backing}, reservation_kind = {finish_stretch},
                         mapping_kind = {finish_stretch};

static struct stretch *stretch_at(const struct kind *kind, CUdeviceptr address)
{
    return object_find(kind, pages_holder(address));
}

static struct stretch *stretch_create(const struct kind *kind, void *owner, CUdeviceptr address,
                                      size_t bytes)
{
    struct stretch *stretch = object_create(kind, sizeof *stretch, owner);

    stretch->allocation.address = address;
    stretch->allocation.bytes = bytes;
    pages_reserve(address, bytes, stretch);
    return stretch;
}

ENTRY(HEALTHY, cuMemGetAllocationGranularity, , 10020,
      (size_t * bytes, const CUmemAllocationProp *properties,
       CUmemAllocationGranularity_flags option),
      (bytes, properties, option))
{
    return properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED ? GIVE(bytes, GRANULARITY)
                                                                        : CUDA_ERROR_INVALID_VALUE;
}

/* The address that a client asks for is a hint, and is taken only under SOFTGPU_WINDOW. */
ENTRY(HEALTHY, cuMemAddressReserve, , 10020,
      (CUdeviceptr * address, size_t bytes, size_t alignment, CUdeviceptr hint,
       unsigned long long flags),
      (address, bytes, alignment, hint, flags))
{
    if (!address || !bytes || (bytes | hint) % GRANULARITY || flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (alignment > GRANULARITY)
        return lacks("reservations that are aligned beyond 2 MiB");
    if (!(*address = pages_can_be_taken(hint, bytes) ? hint : pages_choose(bytes, GRANULARITY)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    stretch_create(&reservation_kind, NULL, *address, bytes);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuMemAddressFree, , 10020, (CUdeviceptr address, size_t bytes), (address, bytes))
{
    struct stretch *reservation = stretch_at(&reservation_kind, address);

    if (!reservation || reservation->allocation.address != address ||
        reservation->allocation.bytes != bytes || reservation->allocation.object.first_child)
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(reservation);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuMemCreate, , 10020,
      (CUmemGenericAllocationHandle * handle, size_t bytes, const CUmemAllocationProp *properties,
       unsigned long long flags),
      (handle, bytes, properties, flags))
{
    if (!handle || !bytes || bytes % GRANULARITY || !properties || flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return lacks("backings in host memory");
    if (!device_exists(properties->location.id))
        return CUDA_ERROR_INVALID_DEVICE;

    bool refused = injection_due(INJECT_ALLOC) || bytes > device_memory_total();
    char *memory = refused ? NULL : map_garbage(NULL, bytes);
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct backing *backing = object_create(&backing_kind, sizeof *backing, NULL);
    *backing = (struct backing){backing->object, memory, bytes, properties->location.id, 1};
    return GIVE(handle, (uintptr_t)backing);
}

ENTRY(HEALTHY, cuMemRelease, , 10020, (CUmemGenericAllocationHandle handle), (handle))
{
    struct backing *backing = object_find(&backing_kind, (void *)handle);

    if (backing)
        release(backing);
    return backing ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The memory is out of reach until cuMemSetAccess. */
ENTRY(HEALTHY, cuMemMap, , 10020,
      (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
       unsigned long long flags),
      (address, bytes, offset, handle, flags))
{
    struct backing *backing = object_find(&backing_kind, (void *)handle);
    struct stretch *reservation = stretch_at(&reservation_kind, address);

    if (!backing || !reservation || bytes != backing->bytes || offset || flags ||
        address % GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t done = 0; done < bytes; done += GRANULARITY)
        if (pages_holder(address + done) != reservation)
            return CUDA_ERROR_INVALID_VALUE;

    struct stretch *mapping = stretch_create(&mapping_kind, reservation, address, bytes);
    mapping->allocation.host = backing->memory;
    mapping->allocation.ordinal = backing->ordinal;
    mapping->backing = backing;
    backing->references++;
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(CUdeviceptr address, size_t bytes)
{
    CUdeviceptr at = address;

    for (struct stretch *mapping; at - address < bytes; at += mapping->allocation.bytes)
        if (!(mapping = stretch_at(&mapping_kind, at)) || mapping->allocation.address != at)
            return false;
    return bytes && at - address == bytes;
}

ENTRY(HEALTHY | IDLE, cuMemSetAccess, , 10020,
      (CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count),
      (address, bytes, access, count))
{
    if (!access || !is_whole_mappings(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    for (CUdeviceptr at = address; at < address + bytes;) {
        struct allocation *mapping = pages_holder(at);
        for (size_t i = 0; i < count; i++) {
            if (access[i].location.id != mapping->ordinal)
                continue; /* peers are not kept out */
            if (access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
                pages_reserve(at, mapping->bytes, mapping);
            else
                pages_map(at, mapping->host, mapping->bytes, false, mapping);
        }
        at += mapping->bytes;
    }
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY | IDLE, cuMemUnmap, , 10020, (CUdeviceptr address, size_t bytes), (address, bytes))
{
    if (!is_whole_mappings(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    for (CUdeviceptr at = address; at < address + bytes;) {
        struct allocation *mapping = pages_holder(at);
        at += mapping->bytes;
        object_destroy(mapping);
    }
    return CUDA_SUCCESS;
}
