/* Which logged bytes make up one object now. Zeroed, a map is empty. */
#ifndef STORE_EXTENTS_H
#define STORE_EXTENTS_H

#include "store/usage.h"

struct leaf;

/* What later writes have left of each extent, in order, in short arrays. */
struct extent_map {
    struct leaf *leaves;
    size_t leaf_count, leaf_capacity;
    uint64_t live_bytes;
};

/* After a failure the map is fit only to be freed. */
int extents_put(struct extent_map *map, struct usage *usage, const struct extent *extent);
int extents_erase(struct extent_map *map, struct usage *usage, uint64_t start, uint64_t end);

/* Leaves the usage as it is. */
void extents_free(struct extent_map *map);

/* The first extent that ends after `offset`, or NULL. */
const struct extent *extents_find(const struct extent_map *map, uint64_t offset);

#endif
