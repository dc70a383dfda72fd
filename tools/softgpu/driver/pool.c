/* Stream-ordered allocation. Memory comes at once, and goes when its stream has passed the free. */
#include <stdlib.h>

#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/settings.h"

struct CUmemPoolHandle_st {
    struct object object; /* owns its memory, which so outlives every context */
    CUdevice ordinal;
};

struct retiree {
    struct retiree *next;
    CUdeviceptr address;
    struct operation *after;
};

static const struct kind pool_kind = {free};
static CUmemoryPool default_pools[DEVICES_MAX];
static struct retiree *retirees;

static CUmemoryPool pool_create(CUdevice ordinal)
{
    CUmemoryPool pool = object_create(&pool_kind, sizeof *pool, NULL);

    pool->ordinal = ordinal;
    return pool;
}

static CUmemoryPool default_pool(CUdevice ordinal)
{
    if (!default_pools[ordinal])
        default_pools[ordinal] = pool_create(ordinal);
    return default_pools[ordinal];
}

static void reap(void)
{
    for (struct retiree **link = &retirees, *retiree; (retiree = *link);) {
        if (!operation_finished(retiree->after)) {
            link = &retiree->next;
            continue;
        }
        *link = retiree->next;
        memory_free(retiree->address);
        operation_release(retiree->after);
        free(retiree);
    }
}

ENTRY(HEALTHY, cuDeviceGetDefaultMemPool, , 11020, (CUmemoryPool * pool, CUdevice ordinal),
      (pool, ordinal))
{
    return device_exists(ordinal) ? GIVE(pool, default_pool(ordinal)) : CUDA_ERROR_INVALID_DEVICE;
}

ENTRY(HEALTHY, cuMemPoolCreate, , 11020, (CUmemoryPool * pool, const CUmemPoolProps *properties),
      (pool, properties))
{
    if (!pool || !properties)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return lacks("pools of host memory");
    return device_exists(properties->location.id) ? GIVE(pool, pool_create(properties->location.id))
                                                  : CUDA_ERROR_INVALID_DEVICE;
}

ENTRY(HEALTHY | IDLE, cuMemPoolTrimTo, , 11020, (CUmemoryPool pool, size_t bytes), (pool, bytes))
{
    (void)bytes; /* a pool keeps nothing in reserve */
    reap();
    return object_find(&pool_kind, pool) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY | IDLE, cuMemPoolDestroy, , 11020, (CUmemoryPool pool), (pool))
{
    if (do_cuMemPoolTrimTo(pool, 0) || pool == default_pools[pool->ordinal])
        return CUDA_ERROR_INVALID_VALUE;
    if (pool->object.first_child)
        return lacks("the destruction of a pool whose memory is in use");
    object_destroy(pool);
    return CUDA_SUCCESS;
}

static CUresult find_running_stream(CUstream handle, CUstream *stream)
{
    reap();
    if (!(*stream = stream_find(handle)))
        return CUDA_ERROR_INVALID_HANDLE;
    return (*stream)->capture ? lacks("allocating and freeing within a capture") : CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuMemAllocFromPoolAsync, , 11020, _ptsz,
             (CUdeviceptr * address, size_t bytes, CUmemoryPool pool, CUstream handle),
             (address, bytes, pool, handle))
{
    CUstream stream;
    CUresult result = find_running_stream(handle, &stream);

    if (result || !address || !object_find(&pool_kind, pool))
        return result ? result : CUDA_ERROR_INVALID_VALUE;
    *address =
        !bytes || injection_due(INJECT_ALLOC) ? 0 : memory_allocate(pool, pool->ordinal, bytes);
    return *address || !bytes ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

STREAM_ENTRY(CONTEXT, cuMemAllocAsync, , 11020, _ptsz,
             (CUdeviceptr * address, size_t bytes, CUstream handle), (address, bytes, handle))
{
    CUstream stream = stream_find(handle);

    return stream ? do_cuMemAllocFromPoolAsync(address, bytes,
                                               default_pool(stream->context->ordinal), handle)
                  : CUDA_ERROR_INVALID_HANDLE;
}

STREAM_ENTRY(CONTEXT, cuMemFreeAsync, , 11020, _ptsz, (CUdeviceptr address, CUstream handle),
             (address, handle))
{
    CUstream stream;
    CUresult result = find_running_stream(handle, &stream);

    if (result || !address)
        return result;
    for (const struct retiree *other = retirees; other; other = other->next)
        if (other->address == address)
            return CUDA_ERROR_INVALID_VALUE;
    if (!memory_can_be_freed(address))
        return CUDA_ERROR_INVALID_VALUE;
    if ((result = stream_submit(stream, NULL, NULL)))
        return result;

    struct retiree *retiree = allocate(sizeof *retiree);
    *retiree = (struct retiree){retirees, address, operation_hold(stream->last)};
    retirees = retiree;
    return CUDA_SUCCESS;
}
