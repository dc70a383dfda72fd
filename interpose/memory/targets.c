#include "interpose/memory/targets.h"

#include "interpose/memory/allocations.h"
#include "interpose/program/trace.h"
#include "pkernel/cards.h"

struct target target_of_elements(CUdeviceptr address, uint64_t count, uint64_t element_bytes)
{
    return target_of_rows(address, 0, count, element_bytes, 1);
}

struct target target_of_rows(CUdeviceptr address, uint64_t pitch, uint64_t width,
                             uint64_t element_bytes, uint64_t rows)
{
    return (struct target){address, multiply_saturating(width, element_bytes), pitch, rows, 0, 1};
}

struct target target_of_copy_3d(const CUDA_MEMCPY3D *copy)
{
    if (copy->dstMemoryType == CU_MEMORYTYPE_ARRAY)
        return (struct target){0};
    bool to_host = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
    CUdeviceptr base = to_host ? (uintptr_t)copy->dstHost : copy->dstDevice;
    uint64_t pitch = copy->dstPitch ? copy->dstPitch : copy->WidthInBytes;
    uint64_t slice_pitch =
        multiply_saturating(pitch, copy->dstHeight ? copy->dstHeight : copy->Height);
    CUdeviceptr address = add_saturating(base, copy->dstXInBytes);
    address = add_saturating(address, multiply_saturating(copy->dstY, pitch));
    address = add_saturating(address, multiply_saturating(copy->dstZ, slice_pitch));
    return (struct target){address,      copy->WidthInBytes, pitch,
                           copy->Height, slice_pitch,        copy->Depth};
}

struct target target_of_copy_2d(const CUDA_MEMCPY2D *copy)
{
    return target_of_copy_3d(&(CUDA_MEMCPY3D){TARGET_DESTINATION_OF(copy), .Depth = 1});
}

struct target target_of_peer_copy(const CUDA_MEMCPY3D_PEER *copy)
{
    return target_of_copy_3d(&(CUDA_MEMCPY3D){TARGET_DESTINATION_OF(copy), .dstZ = copy->dstZ,
                                              .dstHeight = copy->dstHeight, .Depth = copy->Depth});
}

bool target_of_operation(const CUstreamBatchMemOpParams *operation, struct target *target)
{
    *target = (struct target){0};
    switch (operation->operation) {
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        *target = target_of_elements(operation->writeValue.address, 1, sizeof(uint32_t));
        return true;
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        *target = target_of_elements(operation->writeValue.address, 1, sizeof(uint64_t));
        return true;
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_BARRIER:
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES:
        return true;
    default:
        return false;
    }
}

/* From the start of the first of `count` pieces to the end of the last. */
static uint64_t extent(uint64_t bytes, uint64_t pitch, uint64_t count)
{
    return add_saturating(multiply_saturating(count - 1, pitch), bytes);
}

uint64_t target_extent(struct target target)
{
    if (target.width == 0 || target.rows == 0 || target.slices == 0)
        return 0;
    return extent(extent(target.width, target.pitch, target.rows), target.slice_pitch,
                  target.slices);
}

static bool has_gaps(uint64_t bytes, uint64_t pitch, uint64_t count)
{
    return count > 1 && pitch > bytes && pitch - bytes >= CARD_BYTES;
}

void target_written(struct target target)
{
    uint64_t all_bytes = target_extent(target);
    if (all_bytes == 0)
        return;
    uint64_t slice_bytes = extent(target.width, target.pitch, target.rows);
    if (add_saturating(target.address, all_bytes) == UINT64_MAX) {
        trace_opaque("a copy or memset that reaches past the last address");
        return;
    }
    if (!allocations_overlap(target.address, all_bytes))
        return;
    /* One wide range is better than so many that the epoch is opaque. */
    if (!has_gaps(target.width, target.pitch, target.rows) ||
        multiply_saturating(target.rows, target.slices) > TRACE_RANGES_MAX) {
        target.width = slice_bytes;
        target.rows = 1;
        if (!has_gaps(slice_bytes, target.slice_pitch, target.slices) ||
            target.slices > TRACE_RANGES_MAX) {
            target.width = all_bytes;
            target.slices = 1;
        }
    }
    for (uint64_t slice = 0; slice < target.slices; slice++)
        for (uint64_t row = 0; row < target.rows; row++)
            trace_wrote(target.address + slice * target.slice_pitch + row * target.pitch,
                        target.width);
}
