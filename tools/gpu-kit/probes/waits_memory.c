/* The waits probe's trials of allocating, mapping, copying and freeing. */
#include <sys/mman.h>

#include "base/util.h"
#include "tools/gpu-kit/probes/waits.h"

static CUdeviceptr memory;
static void *host;
static CUmemGenericAllocationHandle handle;
static CUmemoryPool pool;

static CUresult allocate(void)
{
    return cuMemAlloc(&memory, TRIAL_BYTES);
}

static CUresult release(void)
{
    return cuMemFree(memory);
}

static CUresult allocate_pinned(void)
{
    return cuMemHostAlloc(&host, TRIAL_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
}

static CUresult release_pinned(void)
{
    return cuMemFreeHost(host);
}

static CUresult map_pageable(void)
{
    host = mmap(NULL, TRIAL_BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return host == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static CUresult register_host(void)
{
    return cuMemHostRegister(host, TRIAL_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP);
}

static CUresult map_and_register(void)
{
    CUresult result = map_pageable();
    return THEN(result, register_host());
}

static CUresult unregister_host(void)
{
    return cuMemHostUnregister(host);
}

static CUresult allocate_with_pageable(void)
{
    CUresult result = allocate();
    return THEN(result, map_pageable());
}

static CUresult allocate_with_pinned(void)
{
    CUresult result = allocate();
    return THEN(result, allocate_pinned());
}

static CUresult set(void)
{
    return cuMemsetD8Async(memory, 1, TRIAL_BYTES, gpu.stream);
}

static CUresult copy_on_device(void)
{
    return CU_IF_PRESENT(cuMemcpyDtoDAsync, memory, memory + TRIAL_BYTES / 2, TRIAL_BYTES / 2,
                         gpu.stream);
}

static CUresult upload(void)
{
    return cuMemcpyHtoDAsync(memory, host, TRIAL_BYTES, gpu.stream);
}

static CUresult download_in_legacy_stream(void)
{
    return cuMemcpyDtoH(host, memory, TRIAL_BYTES);
}

static CUresult export_handle(void)
{
    CUipcMemHandle exported;
    return CU_IF_PRESENT(cuIpcGetMemHandle, &exported, memory);
}

static CUresult cycle_pool_memory(void)
{
    CUresult result = CU_IF_PRESENT(cuMemAllocAsync, &memory, TRIAL_BYTES, gpu.stream);
    return THEN(result, CU_IF_PRESENT(cuMemFreeAsync, memory, gpu.stream));
}

/* Without a threshold, the pool would trim itself at the next synchronization. */
static CUresult fill_pool(void)
{
    cuuint64_t keep = UINT64_MAX;
    CUresult result = CU_IF_PRESENT(cuDeviceGetDefaultMemPool, &pool, gpu.device);
    THEN(result,
         CU_IF_PRESENT(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep));
    return THEN(result, cycle_pool_memory());
}

static CUresult trim_pool(void)
{
    return CU_IF_PRESENT(cuMemPoolTrimTo, pool, 0);
}

static CUresult create_physical(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.device}};
    CUresult result = CU_IF_PRESENT(cuMemAddressReserve, &memory, TRIAL_BYTES, 0, 0, 0);
    return THEN(result, CU_IF_PRESENT(cuMemCreate, &handle, TRIAL_BYTES, &properties, 0));
}

static CUresult map_physical(void)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, gpu.device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = CU_IF_PRESENT(cuMemMap, memory, TRIAL_BYTES, 0, handle, 0);
    return THEN(result, CU_IF_PRESENT(cuMemSetAccess, memory, TRIAL_BYTES, &access, 1));
}

static CUresult create_and_map(void)
{
    CUresult result = create_physical();
    return THEN(result, map_physical());
}

static CUresult unmap_physical(void)
{
    CUresult result = CU_IF_PRESENT(cuMemUnmap, memory, TRIAL_BYTES);
    return THEN(result, CU_IF_PRESENT(cuMemRelease, handle));
}

const struct trial memory_trials[] = {
    {"cuMemAlloc", NULL, allocate},
    {"cuMemFree", allocate, release},
    {"cuMemHostAlloc", NULL, allocate_pinned},
    {"cuMemFreeHost", allocate_pinned, release_pinned},
    {"cuMemHostRegister", map_pageable, register_host},
    {"cuMemHostUnregister", map_and_register, unregister_host},
    {"cuMemsetD8Async", allocate, set},
    {"cuMemcpyDtoDAsync", allocate, copy_on_device},
    {"cuMemcpyHtoDAsync, pinned", allocate_with_pinned, upload},
    {"cuMemcpyHtoDAsync, pageable", allocate_with_pageable, upload},
    {"cuMemcpyDtoH", allocate_with_pageable, download_in_legacy_stream},
    {"cuIpcGetMemHandle", allocate, export_handle},
    {"cuMemAllocAsync, cuMemFreeAsync", NULL, cycle_pool_memory},
    {"cuMemPoolTrimTo", fill_pool, trim_pool},
    {"cuMemAddressReserve, cuMemCreate", NULL, create_physical},
    {"cuMemMap, cuMemSetAccess", create_physical, map_physical},
    {"cuMemUnmap, cuMemRelease", create_and_map, unmap_physical},
    {NULL, NULL, NULL},
};
