/* Copies and fills. Each returns as early as the driver's documentation allows. */
#include <string.h>

#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/pages.h"

#define STAGED_BYTES_MAX (64 << 10)

/* An address that the device can use, or else pageable host memory. */
struct place {
    CUdeviceptr address;
    void *pageable;
};

struct copy {
    struct work work;
    struct place to, from;
    size_t bytes;
    bool is_staged;
    char staged[];
};

struct fill {
    struct work work;
    CUdeviceptr to;
    size_t count, width;
    uint32_t value;
};

static struct place on_device(CUdeviceptr address)
{
    return (struct place){.address = address};
}

static struct place on_host(const void *host, size_t bytes)
{
    CUdeviceptr address = memory_pinned_address(host, bytes);

    return (struct place){address, address ? NULL : (void *)host};
}

static void *resolve(struct place place, size_t bytes)
{
    return place.pageable ? place.pageable : pages_resolve(place.address, bytes);
}

static void run_copy(const struct work *work)
{
    const struct copy *copy = (const struct copy *)work;
    const void *from = copy->is_staged ? copy->staged : resolve(copy->from, copy->bytes);
    void *to = resolve(copy->to, copy->bytes);

    if (to && from)
        memmove(to, from, copy->bytes);
    else
        device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* Pageable memory is the caller's again on return: a little is staged, and more is waited for. */
static CUresult submit_copy(CUstream handle, struct place to, struct place from, size_t bytes,
                            bool wait)
{
    CUstream stream = stream_find(handle);

    if (!stream || !bytes)
        return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    if (!resolve(to, bytes) || !resolve(from, bytes))
        return CUDA_ERROR_INVALID_VALUE;

    bool is_staged = from.pageable && bytes <= STAGED_BYTES_MAX && !wait && !stream->capture;
    struct copy *copy = work_create(sizeof *copy + (is_staged ? bytes : 0), run_copy);
    copy->to = to;
    copy->from = from;
    copy->bytes = bytes;
    copy->is_staged = is_staged;
    if (is_staged)
        memcpy(copy->staged, from.pageable, bytes);
    return submit(handle, &copy->work, wait || to.pageable || (from.pageable && !is_staged));
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpyHtoD, _v2, 3020, _ptds,
             (CUdeviceptr to, const void *from, size_t bytes), (to, from, bytes))
{
    return submit_copy(NULL, on_device(to), on_host(from, bytes), bytes, true);
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpyDtoH, _v2, 3020, _ptds,
             (void *to, CUdeviceptr from, size_t bytes), (to, from, bytes))
{
    return submit_copy(NULL, on_host(to, bytes), on_device(from), bytes, true);
}

STREAM_ENTRY(CONTEXT | IDLE, cuMemcpyDtoD, _v2, 3020, _ptds,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes))
{
    return submit_copy(NULL, on_device(to), on_device(from), bytes, false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyHtoDAsync, _v2, 3020, _ptsz,
             (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
             (to, from, bytes, stream))
{
    return submit_copy(stream, on_device(to), on_host(from, bytes), bytes, false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyDtoHAsync, _v2, 3020, _ptsz,
             (void *to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream))
{
    return submit_copy(stream, on_host(to, bytes), on_device(from), bytes, false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyDtoDAsync, _v2, 3020, _ptsz,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
             (to, from, bytes, stream))
{
    return submit_copy(stream, on_device(to), on_device(from), bytes, false);
}

static void run_fill(const struct work *work)
{
    const struct fill *fill = (const struct fill *)work;
    void *to = pages_resolve(fill->to, fill->count * fill->width);

    if (!to)
        device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
    else if (fill->width == 1)
        memset(to, (int)fill->value, fill->count);
    else
        for (size_t i = 0; i < fill->count; i++)
            ((uint32_t *)to)[i] = fill->value;
}

static CUresult submit_fill(CUstream stream, CUdeviceptr to, uint32_t value, size_t width,
                            size_t count)
{
    if (!count)
        return CUDA_SUCCESS;
    if (to % width || count > SIZE_MAX / width || !pages_resolve(to, count * width))
        return CUDA_ERROR_INVALID_VALUE;

    struct fill *fill = work_create(sizeof *fill, run_fill);
    *fill = (struct fill){fill->work, to, count, width, value};
    return submit(stream, &fill->work, false);
}

STREAM_ENTRY(CONTEXT | IDLE, cuMemsetD8, _v2, 3020, _ptds,
             (CUdeviceptr to, unsigned char value, size_t count), (to, value, count))
{
    return submit_fill(NULL, to, value, sizeof value, count);
}

STREAM_ENTRY(CONTEXT | IDLE, cuMemsetD32, _v2, 3020, _ptds,
             (CUdeviceptr to, unsigned value, size_t count), (to, value, count))
{
    return submit_fill(NULL, to, value, sizeof value, count);
}

STREAM_ENTRY(CONTEXT, cuMemsetD8Async, , 3020, _ptsz,
             (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
             (to, value, count, stream))
{
    return submit_fill(stream, to, value, sizeof value, count);
}

STREAM_ENTRY(CONTEXT, cuMemsetD32Async, , 3020, _ptsz,
             (CUdeviceptr to, unsigned value, size_t count, CUstream stream),
             (to, value, count, stream))
{
    return submit_fill(stream, to, value, sizeof value, count);
}

static struct place node_place(CUmemorytype type, const void *host, CUdeviceptr address,
                               size_t offset, size_t bytes)
{
    return type == CU_MEMORYTYPE_HOST ? on_host((const char *)host + offset, bytes)
                                      : on_device(address + offset);
}

CUresult copy_create_for_node(const CUDA_MEMCPY3D *node, struct work **work)
{
    size_t bytes = node->WidthInBytes;

    if (node->Height > 1 || node->Depth > 1 || node->srcY || node->srcZ || node->dstY || node->dstZ)
        return lacks("copy nodes of several dimensions");

    struct copy *copy = work_create(sizeof *copy, run_copy);
    *work = &copy->work;
    copy->to =
        node_place(node->dstMemoryType, node->dstHost, node->dstDevice, node->dstXInBytes, bytes);
    copy->from =
        node_place(node->srcMemoryType, node->srcHost, node->srcDevice, node->srcXInBytes, bytes);
    copy->bytes = bytes;
    return bytes && node->Height && node->Depth && resolve(copy->to, bytes) &&
                   resolve(copy->from, bytes)
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

bool copy_describe(const struct work *work, struct action *action)
{
    const struct copy *copy = (const struct copy *)work;

    if (work->run != run_copy)
        return false;
    action->type = CU_GRAPH_NODE_TYPE_MEMCPY;
    action->copy = (CUDA_MEMCPY3D){
        .srcMemoryType = copy->from.pageable ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .srcHost = copy->from.pageable,
        .srcDevice = copy->from.address,
        .dstMemoryType = copy->to.pageable ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .dstHost = copy->to.pageable,
        .dstDevice = copy->to.address,
        .WidthInBytes = copy->bytes,
        .Height = 1,
        .Depth = 1,
    };
    return true;
}

CUresult fill_create_for_node(const CUDA_MEMSET_NODE_PARAMS *node, struct work **work)
{
    size_t width = node->elementSize;

    if (node->height > 1 || width == 2)
        return lacks("fill nodes of two dimensions or of 16-bit words");
    if ((width != 1 && width != 4) || !node->width || !node->height || node->dst % width ||
        node->width > SIZE_MAX / width || !pages_resolve(node->dst, node->width * width))
        return CUDA_ERROR_INVALID_VALUE;

    struct fill *fill = work_create(sizeof *fill, run_fill);
    *fill = (struct fill){fill->work, node->dst, node->width, width, node->value};
    return GIVE(work, &fill->work);
}

bool fill_describe(const struct work *work, struct action *action)
{
    const struct fill *fill = (const struct fill *)work;

    if (work->run != run_fill)
        return false;
    action->type = CU_GRAPH_NODE_TYPE_MEMSET;
    action->fill =
        (CUDA_MEMSET_NODE_PARAMS){fill->to, 0, fill->value, (unsigned)fill->width, fill->count, 1};
    return true;
}
