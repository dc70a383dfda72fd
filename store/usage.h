/* How much of each segment a catalog still refers to. */
#ifndef STORE_USAGE_H
#define STORE_USAGE_H

#include "base/util.h"
#include "store/format.h"

struct segment_usage {
    uint64_t live_bytes;
    uint64_t end; /* of its last extent, live or not; too high if the segment has been reused */
    uint64_t emptied_sequence, emptied_epoch; /* the seal from which on nothing here is live */
};

struct usage {
    const struct superblock *superblock;
    const struct seal *seal; /* whose changes are being made */
    struct segment_usage *segments;
    uint32_t occupied; /* segments with live bytes */
    uint64_t live_bytes, extents;
};

static inline void usage_add(struct usage *usage, const struct extent *extent)
{
    uint64_t number = segment_at(usage->superblock, extent->arena_offset);
    uint64_t bytes = extent_end(extent) - extent_start(extent);
    struct segment_usage *segment = &usage->segments[number];
    usage->occupied += segment->live_bytes == 0;
    segment->live_bytes += bytes;
    segment->end = max_u64(segment->end, extent->arena_offset + extent->length -
                                             segment_offset(usage->superblock, number));
    usage->live_bytes += bytes;
}

static inline void usage_remove(struct usage *usage, const struct extent *extent, uint64_t bytes)
{
    struct segment_usage *segment =
        &usage->segments[segment_at(usage->superblock, extent->arena_offset)];
    segment->live_bytes -= bytes;
    usage->live_bytes -= bytes;
    if (segment->live_bytes > 0)
        return;
    usage->occupied--;
    segment->emptied_sequence = usage->seal->sequence;
    segment->emptied_epoch = usage->seal->epoch;
}

#endif
