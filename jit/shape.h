/* How an object's bytes map to memory, apart from addresses. Shared by host and device. */
#ifndef JIT_SHAPE_H
#define JIT_SHAPE_H

#include "base/portable.h"

#define SHAPE_DIMS 3

enum scanner {
    SCANNER_NONE,
    SCANNER_HASH,
    SCANNER_SHADOW,
    SCANNER_TRACE /* hashes, and can be led by the card table */
};

/* What a specialised handler has as constants. Nothing but words, so it compares and prints so. */
struct shape {
    uint64_t row_bytes;
    uint64_t entry_bytes;
    uint64_t entry_stride;
    uint64_t counts[SHAPE_DIMS]; /* outermost first; 1 if unused */
    uint64_t strides[SHAPE_DIMS];
    uint64_t block_entries; /* at least 1 */
    uint64_t block_stride;
    uint64_t has_block_table;
    uint64_t unit_bytes; /* a region's granule, or its entry if entries are marked */
    uint64_t scanner;    /* enum scanner */
};

struct place {
    uint64_t address;
    uint64_t contiguous; /* bytes from there to the end of the row */
};

PORTABLE struct place shape_locate(const struct shape *shape, const uint64_t *bases,
                                   const int32_t *block_table, uint64_t offset)
{
    uint64_t entry = offset / shape->entry_bytes, within = offset % shape->entry_bytes;
    uint64_t row = within / shape->row_bytes, column = within % shape->row_bytes;
    uint64_t block = entry / shape->block_entries;
    if (shape->has_block_table)
        block = (uint64_t)block_table[block];

    struct place place = {block * shape->block_stride + column, shape->row_bytes - column};
    place.address += entry % shape->block_entries * shape->entry_stride;
    for (int dim = SHAPE_DIMS - 1; dim >= 0; dim--)
        if (shape->counts[dim] > 1) {
            place.address += row % shape->counts[dim] * shape->strides[dim];
            row /= shape->counts[dim];
        }
    place.address += bases[row];
    return place;
}

#endif
