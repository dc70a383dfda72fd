#include "pkernel/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "pkernel/executor.h"

/* Leaves this thread's message alone, which may be that of the failure being cleaned up. */
static bool may_release(const struct executor *executor)
{
    return !executor_is_stuck(executor) && parking_may_drain();
}

int device_allocate(struct executor *executor, size_t bytes, CUdeviceptr *address)
{
    int status = executor_park(executor);
    if (status)
        return status;
    status = driver_check(cu.MemAlloc(address, bytes), "allocate device memory");
    parking_end();
    return status ? fail(status, "%s, for %s", error_message(), size_text(bytes).text) : status;
}

void device_release(struct executor *executor, CUdeviceptr address)
{
    if (!address || !may_release(executor))
        return;
    parking_begin();
    cu.MemFree(address);
    parking_end();
}

int pinned_register(struct executor *executor, void *host, size_t bytes, struct pinned *pinned)
{
    int status = executor_park(executor);
    if (status)
        return status;
    CUdeviceptr device = 0;
    CUresult result =
        cu.MemHostRegister(host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_SUCCESS) {
        result = cu.MemHostGetDevicePointer(&device, host, 0);
        if (result != CUDA_SUCCESS)
            cu.MemHostUnregister(host);
    }
    parking_end();
    if (result == CUDA_SUCCESS)
        *pinned = (struct pinned){host, device, bytes};
    return driver_check(result, "register host memory");
}

bool pinned_unregister(struct executor *executor, const struct pinned *pinned)
{
    if (!may_release(executor))
        return false;
    parking_begin();
    CUresult result = cu.MemHostUnregister(pinned->host);
    parking_end();
    return result == CUDA_SUCCESS;
}

int pinned_allocate(struct executor *executor, size_t bytes, struct pinned *pinned)
{
    bytes = round_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    void *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host == MAP_FAILED)
        return fail_errno("cannot map %s", size_text(bytes).text);
    /* Copy-on-write after a fork would move our side away from the pages that the device has. */
    madvise(host, bytes, MADV_DONTFORK);
    int status = pinned_register(executor, host, bytes, pinned);
    if (status)
        munmap(host, bytes);
    return status;
}

void pinned_release(struct executor *executor, struct pinned *pinned)
{
    if (pinned->host && pinned_unregister(executor, pinned))
        munmap(pinned->host, pinned->bytes);
    *pinned = (struct pinned){0};
}
