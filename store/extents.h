/* Which logged bytes make up one object now. Zeroed, a map is empty. */
#ifndef STORE_EXTENTS_H
#define STORE_EXTENTS_H

#include "store/format.h"

/* What later writes have left of an extent: object bytes from `start` up to `end`. */
struct piece {
    uint64_t start, end;
    struct extent extent;
};

struct leaf;

/* Pieces in order, in short arrays, so that a change in the middle moves little. */
struct extent_map {
    struct leaf *leaves;
    size_t leaf_count, leaf_capacity;
};

/* After a failure the map is fit only to be cleared. */
int extents_put(struct extent_map *map, const struct extent *extent);
int extents_erase(struct extent_map *map, uint64_t start, uint64_t end);
void extents_clear(struct extent_map *map);

/* The first piece that ends after `offset`, or NULL. */
const struct piece *extents_find(const struct extent_map *map, uint64_t offset);

#endif
