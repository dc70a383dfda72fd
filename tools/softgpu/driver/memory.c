#include "tools/softgpu/driver/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/machine/pages.h"
#include "tools/softgpu/machine/settings.h"

#define DEVICE_ALIGNMENT 256
#define PITCH_ALIGNMENT 512
#define PINNED_BYTES_MAX ((size_t)PAGES << PAGE_BITS)

static struct allocation *pinned;
static size_t device_bytes_used;

static void finish_device_memory(void *object)
{
    struct allocation *allocation = object;

    pages_unmap(allocation->address, allocation->bytes);
    munmap(allocation->host, allocation->bytes);
    device_bytes_used -= allocation->bytes;
    free(allocation);
}

/* The host pins whole pages, so the device can reach all of those that a range touches. */
static size_t page_offset(const struct allocation *allocation)
{
    return (uintptr_t)allocation->host % HOST_PAGE;
}

static size_t pinned_span(const struct allocation *allocation)
{
    return round_up(page_offset(allocation) + allocation->bytes, HOST_PAGE);
}

static void finish_registration(void *object)
{
    struct allocation *allocation = object, **link = &pinned;

    while (*link != allocation)
        link = &(*link)->next_pinned;
    *link = allocation->next_pinned;
    pages_unmap(allocation->address - page_offset(allocation), pinned_span(allocation));
    free(allocation);
}

/* It lies in the device's window, which must stay reserved. */
static void finish_host_memory(void *object)
{
    struct allocation *allocation = object;

    (void)mmap(allocation->host, allocation->bytes, PROT_NONE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    finish_registration(allocation);
}

static const struct kind device_kind = {finish_device_memory}, host_kind = {finish_host_memory},
                         managed_kind = {finish_host_memory},
                         registered_kind = {finish_registration};

static struct allocation *allocation_create(const struct kind *kind, void *owner,
                                            CUdeviceptr address, void *host, size_t bytes)
{
    struct allocation *allocation = object_create(kind, sizeof *allocation, owner);

    allocation->address = address;
    allocation->host = host;
    allocation->bytes = bytes;
    return allocation;
}

void *map_garbage(void *at, size_t bytes)
{
    void *memory = mmap(at, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
    madvise(memory, bytes, MADV_DONTFORK);
    fill_with_garbage(memory, round_up(bytes, 8));
    return memory;
}

CUdeviceptr memory_allocate(void *owner, CUdevice ordinal, size_t bytes)
{
    if (bytes > device_memory_total() - device_bytes_used)
        return 0;

    CUdeviceptr address = pages_choose(bytes, DEVICE_ALIGNMENT);
    void *memory = address ? map_garbage(NULL, bytes) : NULL;
    if (!memory)
        return 0;
    device_bytes_used += bytes;

    struct allocation *allocation = allocation_create(&device_kind, owner, address, memory, bytes);
    allocation->ordinal = ordinal;
    pages_map(address, memory, bytes, false, allocation);
    return address;
}

static void pin(const struct kind *kind, CUdeviceptr first_page, void *host, size_t bytes)
{
    struct allocation *allocation =
        allocation_create(kind, context_current(), first_page, host, bytes);

    allocation->address += page_offset(allocation);
    allocation->place = kind == &managed_kind ? PLACE_MANAGED : PLACE_HOST;
    allocation->ordinal = context_current()->ordinal;
    allocation->next_pinned = pinned;
    pinned = allocation;
    pages_map(first_page, allocation->host - page_offset(allocation), pinned_span(allocation),
              allocation->place == PLACE_HOST, allocation);
}

static struct allocation *find_pinned(const void *host, size_t bytes)
{
    uintptr_t start = (uintptr_t)host;

    for (struct allocation *found = pinned; found; found = found->next_pinned)
        if (start < (uintptr_t)found->host + found->bytes && (uintptr_t)found->host < start + bytes)
            return found;
    return NULL;
}

CUdeviceptr memory_pinned_address(const void *host, size_t bytes)
{
    const struct allocation *found = find_pinned(host, 1);
    size_t offset = found ? (size_t)((const char *)host - found->host) : 0;

    return found && bytes <= found->bytes - offset ? found->address + offset : 0;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemAlloc, _v2, 3020, (CUdeviceptr * address, size_t bytes),
      (address, bytes))
{
    if (!address || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    *address = injection_due(INJECT_ALLOC)
                   ? 0
                   : memory_allocate(context_current(), context_current()->ordinal, bytes);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemAllocPitch, _v2, 3020,
      (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
      (address, pitch, width, height, element))
{
    if (!pitch || (width | height) > INT32_MAX || (element != 4 && element != 8 && element != 16))
        return CUDA_ERROR_INVALID_VALUE;
    *pitch = round_up(width, PITCH_ALIGNMENT);
    return do_cuMemAlloc_v2(address, *pitch * height);
}

bool memory_can_be_freed(CUdeviceptr address)
{
    const struct allocation *allocation = pages_owner(address);

    /* A module's globals are not the client's to free. */
    return allocation && allocation->address == address &&
           (allocation->object.kind == &device_kind || allocation->object.kind == &managed_kind) &&
           !allocation->object.owner->owner;
}

CUresult memory_free(CUdeviceptr address)
{
    if (!memory_can_be_freed(address))
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(pages_owner(address));
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemFree, _v2, 3020, (CUdeviceptr address), (address))
{
    return address ? memory_free(address) : CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuMemGetInfo, _v2, 3020, (size_t * available, size_t *total), (available, total))
{
    if (available)
        *available = device_memory_total() - device_bytes_used;
    if (total)
        *total = device_memory_total();
    return CUDA_SUCCESS;
}

/* With unified addressing, this memory has one address for host and device alike. */
static CUresult allocate_for_both(const struct kind *kind, size_t bytes, CUdeviceptr *address)
{
    if (injection_due(INJECT_ALLOC) || bytes > device_memory_total())
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUdeviceptr chosen = pages_choose(bytes, (u64)sysconf(_SC_PAGESIZE));
    if (!chosen || !map_garbage((void *)chosen, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pin(kind, chosen, (void *)chosen, bytes);
    return GIVE(address, chosen);
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemAllocManaged, , 6000,
      (CUdeviceptr * address, size_t bytes, unsigned flags), (address, bytes, flags))
{
    if (!address || !bytes || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST))
        return CUDA_ERROR_INVALID_VALUE;
    return allocate_for_both(&managed_kind, bytes, address);
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemHostAlloc, , 2020,
      (void **host, size_t bytes, unsigned flags), (host, bytes, flags))
{
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    CUdeviceptr address;

    if (!host || !bytes || flags & ~known)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = allocate_for_both(&host_kind, bytes, &address);
    return result ? result : GIVE(host, (void *)address);
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemAllocHost, _v2, 3020, (void **host, size_t bytes),
      (host, bytes))
{
    return do_cuMemHostAlloc(host, bytes, 0);
}

static CUresult unpin(const struct kind *kind, void *host, CUresult otherwise)
{
    struct allocation *allocation = find_pinned(host, 1);

    if (!allocation || allocation->object.kind != kind || allocation->host != host)
        return otherwise;
    object_destroy(allocation);
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemFreeHost, , 2000, (void *host), (host))
{
    return host ? unpin(&host_kind, host, CUDA_ERROR_INVALID_VALUE) : CUDA_SUCCESS;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemHostRegister, _v2, 6050,
      (void *host, size_t bytes, unsigned flags), (host, bytes, flags))
{
    if (flags & ~(unsigned)(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
        return lacks("cuMemHostRegister for read-only or I/O memory");
    if (!bytes || bytes > PINNED_BYTES_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    if (find_pinned(host, bytes))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if (!can_be_pinned(host, bytes) || injection_due(INJECT_REGISTER))
        return CUDA_ERROR_INVALID_VALUE;

    CUdeviceptr address = pages_choose(bytes + 2 * HOST_PAGE, HOST_PAGE);
    if (!address)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pin(&registered_kind, address, host, bytes);
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT | NO_CAPTURE | IDLE, cuMemHostUnregister, , 4000, (void *host), (host))
{
    return unpin(&registered_kind, host, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

ENTRY(CONTEXT, cuMemHostGetDevicePointer, _v2, 3020,
      (CUdeviceptr * address, void *host, unsigned flags), (address, host, flags))
{
    CUdeviceptr found = memory_pinned_address(host, 1);

    return found && !flags ? GIVE(address, found) : CUDA_ERROR_INVALID_VALUE;
}
