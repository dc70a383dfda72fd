#include "tools/softgpu/driver/copy.h"

#include <string.h>

#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/pages.h"

#define STAGED_BYTES_MAX (64 << 10)
#define EXTENT_MAX ((size_t)PAGES << PAGE_BITS)

/* Where the rows lie: at an address that the device can use, or else in pageable host memory. */
struct side {
    CUdeviceptr address;
    char *pageable;
    size_t pitch, slice_pitch;
};

struct copy {
    struct work work;
    CUDA_MEMCPY3D shape;
    struct side to, from;
    bool is_staged;
    char staged[];
};

/* One end of a CUDA_MEMCPY3D. */
struct end {
    CUmemorytype type;
    const void *host;
    CUdeviceptr address;
    size_t x, y, z, pitch, height;
};

#define END_OF(shape, which)                                                                \
    ((struct end){(shape)->which##MemoryType, (shape)->which##Host, (shape)->which##Device, \
                  (shape)->which##XInBytes, (shape)->which##Y, (shape)->which##Z,           \
                  (shape)->which##Pitch, (shape)->which##Height})

/* The piece at `offset` that lies in one mapping, of at most `*bytes`; or NULL. */
static char *resolve(const struct side *side, size_t offset, size_t *bytes)
{
    if (side->pageable)
        return side->pageable + offset;
    *bytes = min_u64(*bytes, pages_reach(side->address + offset));
    return *bytes ? pages_resolve(side->address + offset, *bytes) : NULL;
}

static size_t row_offset(const struct side *side, size_t row, size_t height)
{
    return row / height * side->slice_pitch + row % height * side->pitch;
}

static bool find_side(struct end end, const CUDA_MEMCPY3D *shape, struct side *side)
{
    size_t width = shape->WidthInBytes, rows = shape->Height * shape->Depth;
    if ((width | shape->Height | shape->Depth | end.pitch | end.height) > EXTENT_MAX ||
        (end.pitch ? end.x + width > end.pitch && rows > 1 : rows > 1))
        return false;
    *side = (struct side){.pitch = end.pitch,
                          .slice_pitch = end.pitch * (end.height ? end.height : shape->Height)};
    size_t bytes = row_offset(side, rows - 1, shape->Height) + width;
    CUdeviceptr first = (end.type == CU_MEMORYTYPE_HOST ? (uintptr_t)end.host : end.address) +
                        end.x + end.y * side->pitch + end.z * side->slice_pitch;

    if (end.type == CU_MEMORYTYPE_ARRAY || !first)
        return false;
    if (pages_contain(first) || end.type == CU_MEMORYTYPE_DEVICE) {
        side->address = first;
        return pages_are_mapped(first, bytes);
    }
    side->address = memory_pinned_address((void *)first, bytes);
    side->pageable = side->address ? NULL : (char *)first;
    return true;
}

static void run_copy(const struct work *work)
{
    const struct copy *copy = (const struct copy *)work;
    const CUDA_MEMCPY3D *shape = &copy->shape;
    struct side source = copy->from;

    if (copy->is_staged)
        source.pageable = (char *)copy->staged;
    for (size_t row = 0; row < shape->Height * shape->Depth; row++) {
        for (size_t done = 0, piece; done < shape->WidthInBytes; done += piece) {
            piece = shape->WidthInBytes - done;
            char *to = resolve(&copy->to, row_offset(&copy->to, row, shape->Height) + done, &piece);
            char *from = resolve(&source, row_offset(&source, row, shape->Height) + done, &piece);
            if (!to || !from) {
                device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
                return;
            }
            memmove(to, from, piece);
        }
    }
}

static bool is_empty(const CUDA_MEMCPY3D *shape)
{
    return !shape->WidthInBytes || !shape->Height || !shape->Depth;
}

static struct copy *create(const CUDA_MEMCPY3D *shape, bool may_stage)
{
    struct side to, from;
    if (!find_side(END_OF(shape, dst), shape, &to) || !find_side(END_OF(shape, src), shape, &from))
        return NULL;

    size_t bytes = shape->WidthInBytes;
    bool is_staged = may_stage && from.pageable && shape->Height * shape->Depth == 1 &&
                     bytes <= STAGED_BYTES_MAX;
    struct copy *copy = work_create(sizeof *copy + (is_staged ? bytes : 0), run_copy);
    *copy = (struct copy){copy->work, *shape, to, from, is_staged};
    if (is_staged)
        memcpy(copy->staged, from.pageable, bytes);
    return copy;
}

CUresult copy_submit(CUstream handle, const CUDA_MEMCPY3D *shape, bool wait)
{
    CUstream stream = stream_find(handle);

    if (!stream || is_empty(shape))
        return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;

    struct copy *copy = create(shape, !wait && !stream->capture);
    if (!copy)
        return CUDA_ERROR_INVALID_VALUE;
    return submit(handle, &copy->work,
                  wait || copy->to.pageable || (copy->from.pageable && !copy->is_staged));
}

bool copy_reaches_host(const CUDA_MEMCPY3D *shape)
{
    return shape->dstMemoryType == CU_MEMORYTYPE_HOST || !pages_contain(shape->dstDevice) ||
           memory_pinned_address((void *)shape->dstDevice, 1);
}

CUresult copy_create_for_node(const CUDA_MEMCPY3D *node, struct work **work)
{
    struct copy *copy = is_empty(node) ? NULL : create(node, false);

    return copy ? GIVE(work, &copy->work) : CUDA_ERROR_INVALID_VALUE;
}

bool copy_describe(const struct work *work, struct action *action)
{
    if (work->run != run_copy)
        return false;
    action->type = CU_GRAPH_NODE_TYPE_MEMCPY;
    action->copy = ((const struct copy *)work)->shape;
    return true;
}
