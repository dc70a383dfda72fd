/* Room for payload, and where its bytes lie in the arena. */
#ifndef STORE_GRANT_H
#define STORE_GRANT_H

#include "base/util.h"
#include "store/format.h"

/*
 * Payload room promised to one writer, CPU or GPU. Position 0 lies `skew` bytes into the first
 * segment, and positions run on through the others. Its segments stay pinned until it is released.
 */
struct grant {
    uint32_t *segments;
    uint32_t segment_count;
    uint32_t skew;
    uint64_t bytes;
    bool cold;             /* the cleaner's, whose bytes have outlived their neighbours */
    unsigned char *staged; /* in place of segments, on a medium that is not mapped */
};

/* The arena offset of a position, and how many bytes from there are contiguous. */
static inline uint64_t grant_locate(const struct grant *grant, const struct superblock *superblock,
                                    uint64_t position, uint64_t *contiguous)
{
    uint64_t place = grant->skew + position, within = place & (segment_bytes(superblock) - 1);
    *contiguous = segment_bytes(superblock) - within;
    return segment_offset(superblock, grant->segments[place >> superblock->segment_shift]) + within;
}

/* The first extent of `length` object bytes from `offset` that lie at `position`. No checksum. */
static inline struct extent grant_extent(const struct grant *grant,
                                         const struct superblock *superblock, uint64_t position,
                                         uint64_t offset, uint64_t length)
{
    uint64_t contiguous, at = grant_locate(grant, superblock, position, &contiguous);
    length = min_u64(min_u64(contiguous, EXTENT_BYTES_MAX), length);
    return (struct extent){offset, at, .length = (uint32_t)length};
}

#endif
