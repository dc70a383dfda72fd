/* The bytes that a copy, a memset or a stream write changes. */
#ifndef INTERPOSE_MEMORY_TARGETS_H
#define INTERPOSE_MEMORY_TARGETS_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

/* Slices of rows of `width` bytes. Zeroed, it is nothing. A sum that overflowed is UINT64_MAX. */
struct target {
    CUdeviceptr address;
    uint64_t width, pitch, rows, slice_pitch, slices;
};

struct target target_of_elements(CUdeviceptr address, uint64_t count, uint64_t element_bytes);
struct target target_of_rows(CUdeviceptr address, uint64_t pitch, uint64_t width,
                             uint64_t element_bytes, uint64_t rows);

/* The members that the three kinds of copy have in common. */
#define TARGET_DESTINATION_OF(copy)                                                           \
    .dstMemoryType = (copy)->dstMemoryType, .dstHost = (copy)->dstHost,                       \
    .dstDevice = (copy)->dstDevice, .dstXInBytes = (copy)->dstXInBytes, .dstY = (copy)->dstY, \
    .dstPitch = (copy)->dstPitch, .WidthInBytes = (copy)->WidthInBytes, .Height = (copy)->Height

struct target target_of_copy_2d(const CUDA_MEMCPY2D *copy);
struct target target_of_copy_3d(const CUDA_MEMCPY3D *copy);
struct target target_of_peer_copy(const CUDA_MEMCPY3D_PEER *copy);

static inline uint64_t target_row_count(struct target target)
{
    return multiply_saturating(target.rows, target.slices);
}

static inline uint64_t target_bytes(struct target target)
{
    return multiply_saturating(target.width, target_row_count(target));
}

/* The address of a row, counting through all the slices. */
static inline uint64_t target_row(struct target target, uint64_t row)
{
    return target.address + row / target.rows * target.slice_pitch +
           row % target.rows * target.pitch;
}

/* From its first byte to the end of its last; 0 if it is nothing. */
uint64_t target_extent(struct target target);

/* False: an operation that is newer than we are. */
bool target_of_operation(const CUstreamBatchMemOpParams *operation, struct target *target);

/* Tells trace.h, unless it is the host's, leaving out the gaps that are wide enough to hold a card.
 */
void target_written(struct target target);

#endif
