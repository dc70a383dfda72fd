/* Device memory that is shared between processes. An export moves it into a file in memory. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/machine/pages.h"

/* The descriptor lasts as long as its allocation. */
struct export
{
    struct object object;
    struct ticket {
        int process, fd;
        size_t bytes;
    } ticket;
};

_Static_assert(sizeof(struct ticket) <= sizeof(CUipcMemHandle), "a handle holds a ticket");

static void finish_export(void *object)
{
    close(((struct export *)object)->ticket.fd);
    free(object);
}

static const struct kind export_kind = {finish_export}, import_kind = {free};

static bool move_onto(int fd, const struct allocation *allocation)
{
    void *host = allocation->host;

    return mmap(host, allocation->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
               host &&
           madvise(host, allocation->bytes, MADV_DONTFORK) == 0;
}

ENTRY(CONTEXT | IDLE, cuIpcGetMemHandle, , 4010, (CUipcMemHandle * handle, CUdeviceptr address),
      (handle, address))
{
    struct allocation *allocation = pages_owner(address);

    if (!handle || !memory_can_be_freed(address) || allocation->place != PLACE_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;

    struct export *export = object_next(allocation, &export_kind, NULL);
    if (!export) {
        export = object_create(&export_kind, sizeof *export, allocation);
        int fd = memfd_create("softgpu", MFD_CLOEXEC);
        export->ticket = (struct ticket){getpid(), fd, allocation->bytes};
        if (write(fd, allocation->host, allocation->bytes) != (ssize_t)allocation->bytes ||
            !move_onto(fd, allocation)) {
            object_destroy(export);
            return CUDA_ERROR_MAP_FAILED;
        }
    }
    memcpy(handle, &export->ticket, sizeof export->ticket);
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT | IDLE, cuIpcOpenMemHandle, _v2, 11000,
      (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags), (address, handle, flags))
{
    struct ticket ticket;
    char path[64];

    memcpy(&ticket, &handle, sizeof ticket);
    if (!address || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || !ticket.bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (ticket.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket.process, ticket.fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return CUDA_ERROR_INVALID_HANDLE;

    void *import = object_create(&import_kind, sizeof(struct object), context_current());
    *address = memory_allocate(import, context_current()->ordinal, ticket.bytes);
    bool mapped = *address && move_onto(fd, pages_owner(*address));
    close(fd);
    if (!mapped)
        object_destroy(import);
    return mapped ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

ENTRY(CONTEXT | IDLE, cuIpcCloseMemHandle, , 4010, (CUdeviceptr address), (address))
{
    const struct allocation *allocation = pages_owner(address);

    if (!allocation || !object_find(&import_kind, allocation->object.owner))
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(allocation->object.owner);
    return CUDA_SUCCESS;
}
