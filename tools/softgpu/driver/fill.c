/* Memsets, in rows. None waits for its own work. */
#include <string.h>

#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/pages.h"

struct fill {
    struct work work;
    CUDA_MEMSET_NODE_PARAMS shape;
};

static void fill_piece(void *to, size_t bytes, const CUDA_MEMSET_NODE_PARAMS *shape)
{
    if (shape->elementSize == 1)
        memset(to, (int)shape->value, bytes);
    for (size_t i = 0; shape->elementSize == 2 && i < bytes / 2; i++)
        ((uint16_t *)to)[i] = (uint16_t)shape->value;
    for (size_t i = 0; shape->elementSize == 4 && i < bytes / 4; i++)
        ((uint32_t *)to)[i] = shape->value;
}

static void run_fill(const struct work *work)
{
    const CUDA_MEMSET_NODE_PARAMS *shape = &((const struct fill *)work)->shape;

    for (size_t row = 0; row < shape->height; row++) {
        CUdeviceptr at = shape->dst + row * shape->pitch;
        for (CUdeviceptr end = at + shape->width * shape->elementSize, piece; at < end;
             at += piece) {
            piece = min_u64(end - at, pages_reach(at));
            if (!piece) {
                device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
                return;
            }
            fill_piece(pages_resolve(at, piece), piece, shape);
        }
    }
}

CUresult fill_create_for_node(const CUDA_MEMSET_NODE_PARAMS *shape, struct work **work)
{
    size_t size = shape->elementSize, pitch = shape->height > 1 ? shape->pitch : 0;

    if ((size != 1 && size != 2 && size != 4) || !shape->width || !shape->height ||
        shape->width > SIZE_MAX / 8 || (pitch | shape->height) > UINT32_MAX ||
        (shape->dst | pitch) % size || (shape->height > 1 && pitch < shape->width * size) ||
        !pages_are_mapped(shape->dst, (shape->height - 1) * pitch + shape->width * size))
        return CUDA_ERROR_INVALID_VALUE;

    struct fill *fill = work_create(sizeof *fill, run_fill);
    fill->shape = *shape;
    return GIVE(work, &fill->work);
}

bool fill_describe(const struct work *work, struct action *action)
{
    if (work->run != run_fill)
        return false;
    action->type = CU_GRAPH_NODE_TYPE_MEMSET;
    action->fill = ((const struct fill *)work)->shape;
    return true;
}

static CUresult submit_fill(CUstream stream, CUDA_MEMSET_NODE_PARAMS shape)
{
    struct work *work;

    if (!shape.width || !shape.height)
        return CUDA_SUCCESS;

    CUresult result = fill_create_for_node(&shape, &work);
    return result ? result : submit(stream, work, false);
}

#define FILLS(bits, type)                                                                         \
    STREAM_ENTRY(                                                                                 \
        CONTEXT, cuMemsetD2D##bits##Async, , 3020, _ptsz,                                         \
        (CUdeviceptr to, size_t pitch, type value, size_t width, size_t height, CUstream stream), \
        (to, pitch, value, width, height, stream))                                                \
    {                                                                                             \
        return submit_fill(                                                                       \
            stream, (CUDA_MEMSET_NODE_PARAMS){to, pitch, value, sizeof value, width, height});    \
    }                                                                                             \
    STREAM_ENTRY(CONTEXT | IDLE, cuMemsetD2D##bits, _v2, 3020, _ptds,                             \
                 (CUdeviceptr to, size_t pitch, type value, size_t width, size_t height),         \
                 (to, pitch, value, width, height))                                               \
    {                                                                                             \
        return do_cuMemsetD2D##bits##Async(to, pitch, value, width, height, NULL);                \
    }                                                                                             \
    STREAM_ENTRY(CONTEXT, cuMemsetD##bits##Async, , 3020, _ptsz,                                  \
                 (CUdeviceptr to, type value, size_t count, CUstream stream),                     \
                 (to, value, count, stream))                                                      \
    {                                                                                             \
        return do_cuMemsetD2D##bits##Async(to, 0, value, count, 1, stream);                       \
    }                                                                                             \
    STREAM_ENTRY(CONTEXT | IDLE, cuMemsetD##bits, _v2, 3020, _ptds,                               \
                 (CUdeviceptr to, type value, size_t count), (to, value, count))                  \
    {                                                                                             \
        return do_cuMemsetD2D##bits##Async(to, 0, value, count, 1, NULL);                         \
    }

FILLS(8, unsigned char)
FILLS(16, unsigned short)
FILLS(32, unsigned)
