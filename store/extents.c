#include "store/extents.h"

#include "base/error.h"

#define LEAF_EXTENTS 128

struct leaf {
    struct extent *extents; /* never none */
    size_t count, capacity;
    uint64_t end; /* of the last, so that a search need not fetch it */
};

struct place {
    size_t leaf, extent;
};

/* The place of the first extent that ends after `offset`; past the last leaf if there is none. */
static struct place seek(const struct extent_map *map, uint64_t offset)
{
    if (map->leaf_count == 0 || map->leaves[map->leaf_count - 1].end <= offset)
        return (struct place){map->leaf_count, 0};
    struct place place = {0};
    for (size_t high = map->leaf_count - 1; place.leaf < high;) {
        size_t middle = place.leaf + (high - place.leaf) / 2;
        if (map->leaves[middle].end > offset)
            high = middle;
        else
            place.leaf = middle + 1;
    }
    const struct leaf *leaf = &map->leaves[place.leaf];
    for (size_t high = leaf->count - 1; place.extent < high;) {
        size_t middle = place.extent + (high - place.extent) / 2;
        if (extent_end(&leaf->extents[middle]) > offset)
            high = middle;
        else
            place.extent = middle + 1;
    }
    return place;
}

static void note_end(struct leaf *leaf)
{
    leaf->end = extent_end(&leaf->extents[leaf->count - 1]);
}

static int add_leaf(struct extent_map *map, size_t at, const struct extent *extents, size_t count)
{
    /* Most objects have one extent, and an object that has filled a leaf will fill the next. */
    size_t capacity = map->leaf_count ? LEAF_EXTENTS : count;
    if (map->leaf_capacity == 0) {
        if (!(map->leaves = malloc(sizeof *map->leaves)))
            return fail_memory();
        map->leaf_capacity = 1;
    }
    struct leaf leaf = {malloc(capacity * sizeof *extents), count, capacity, 0};
    if (!leaf.extents ||
        !array_reserve(&map->leaves, &map->leaf_capacity, map->leaf_count + 1, sizeof leaf)) {
        free(leaf.extents);
        return fail_memory();
    }
    memcpy(leaf.extents, extents, count * sizeof *extents);
    note_end(&leaf);
    memmove(&map->leaves[at + 1], &map->leaves[at], (map->leaf_count++ - at) * sizeof leaf);
    map->leaves[at] = leaf;
    return CONCORDIA_OK;
}

static int split_leaf(struct extent_map *map, struct place *place)
{
    size_t half = LEAF_EXTENTS / 2;
    int status = add_leaf(map, place->leaf + 1, map->leaves[place->leaf].extents + half, half);
    if (status)
        return status;
    map->leaves[place->leaf].count = half;
    note_end(&map->leaves[place->leaf]);
    if (place->extent > half)
        *place = (struct place){place->leaf + 1, place->extent - half};
    return CONCORDIA_OK;
}

/* `extent` overlaps none in the map. */
static int insert(struct extent_map *map, struct usage *usage, struct extent extent)
{
    usage->extents++;
    struct place place = seek(map, extent_start(&extent));
    if (place.leaf == map->leaf_count) {
        if (place.leaf == 0 || map->leaves[place.leaf - 1].count == LEAF_EXTENTS)
            return add_leaf(map, place.leaf, &extent, 1);
        place.extent = map->leaves[--place.leaf].count;
    }
    int status =
        map->leaves[place.leaf].count == LEAF_EXTENTS ? split_leaf(map, &place) : CONCORDIA_OK;
    if (status)
        return status;
    struct leaf *leaf = &map->leaves[place.leaf];
    if (!array_reserve(&leaf->extents, &leaf->capacity, leaf->count + 1, sizeof extent))
        return fail_memory();
    memmove(&leaf->extents[place.extent + 1], &leaf->extents[place.extent],
            (leaf->count++ - place.extent) * sizeof extent);
    leaf->extents[place.extent] = extent;
    note_end(leaf);
    return CONCORDIA_OK;
}

static void remove_leaf(struct extent_map *map, size_t at)
{
    struct leaf *leaf = &map->leaves[at];
    free(leaf->extents);
    memmove(leaf, leaf + 1, (--map->leaf_count - at) * sizeof *leaf);
}

/* Leaves that the cleaner has thinned out are joined, so that memory follows the extents. */
static void join_with_previous(struct extent_map *map, size_t at)
{
    struct leaf *leaf = &map->leaves[at], *previous = leaf - 1;
    if (previous->count + leaf->count > min_u64(previous->capacity, LEAF_EXTENTS / 2))
        return;
    memcpy(previous->extents + previous->count, leaf->extents, leaf->count * sizeof *leaf->extents);
    previous->count += leaf->count;
    previous->end = leaf->end;
    remove_leaf(map, at);
}

static void remove_extents(struct extent_map *map, struct usage *usage, struct place place,
                           size_t count)
{
    struct leaf *leaf = &map->leaves[place.leaf];
    usage->extents -= count;
    leaf->count -= count;
    memmove(&leaf->extents[place.extent], &leaf->extents[place.extent + count],
            (leaf->count - place.extent) * sizeof *leaf->extents);
    if (leaf->count == 0) {
        remove_leaf(map, place.leaf);
        return;
    }
    note_end(leaf);
    if (place.leaf > 0)
        join_with_previous(map, place.leaf);
}

static void forget(struct extent_map *map, struct usage *usage, const struct extent *extent,
                   uint64_t start, uint64_t end)
{
    uint64_t bytes = min_u64(end, extent_end(extent)) - max_u64(start, extent_start(extent));
    map->live_bytes -= bytes;
    usage_remove(usage, extent, bytes);
}

int extents_erase(struct extent_map *map, struct usage *usage, uint64_t start, uint64_t end)
{
    for (;;) {
        struct place place = seek(map, start);
        if (place.leaf == map->leaf_count)
            return CONCORDIA_OK;
        struct leaf *leaf = &map->leaves[place.leaf];
        struct extent *extent = &leaf->extents[place.extent], whole = *extent;
        if (extent_start(extent) >= end)
            return CONCORDIA_OK;

        forget(map, usage, extent, start, end);
        if (extent_start(extent) < start) {
            *extent = extent_part(whole, 0, start);
            note_end(leaf);
            if (extent_end(&whole) > end)
                return insert(map, usage, extent_part(whole, end, UINT64_MAX));
        } else if (extent_end(extent) > end) {
            *extent = extent_part(whole, end, UINT64_MAX);
            return CONCORDIA_OK;
        } else {
            size_t count = 1;
            while (place.extent + count < leaf->count && extent_end(&extent[count]) <= end)
                forget(map, usage, &extent[count++], start, end);
            remove_extents(map, usage, place, count);
        }
    }
}

int extents_put(struct extent_map *map, struct usage *usage, const struct extent *extent)
{
    /* Most overwrites are of whole granules or entries, and so replace one extent exactly. */
    uint64_t start = extent_start(extent), end = extent_end(extent);
    struct place place = seek(map, start);
    if (place.leaf < map->leaf_count) {
        struct extent *old = &map->leaves[place.leaf].extents[place.extent];
        if (extent_start(old) == start && extent_end(old) == end) {
            usage_remove(usage, old, end - start);
            usage_add(usage, extent);
            *old = *extent;
            return CONCORDIA_OK;
        }
    }
    int status = extents_erase(map, usage, start, end);
    if (status)
        return status;
    map->live_bytes += end - start;
    usage_add(usage, extent);
    return insert(map, usage, *extent);
}

void extents_free(struct extent_map *map)
{
    for (size_t i = 0; i < map->leaf_count; i++)
        free(map->leaves[i].extents);
    free(map->leaves);
    *map = (struct extent_map){0};
}

const struct extent *extents_find(const struct extent_map *map, uint64_t offset)
{
    struct place place = seek(map, offset);
    return place.leaf < map->leaf_count ? &map->leaves[place.leaf].extents[place.extent] : NULL;
}
