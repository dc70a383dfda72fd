#include "store/extents.h"

#include "base/error.h"
#include "base/util.h"

#define LEAF_PIECES 128

struct leaf {
    struct piece *pieces; /* never none */
    size_t count, capacity;
};

struct place {
    size_t leaf, piece;
};

/* The place of the first piece that ends after `offset`; past the last leaf if there is none. */
static struct place seek(const struct extent_map *map, uint64_t offset)
{
    struct place place = {0};
    for (size_t high = map->leaf_count; place.leaf < high;) {
        size_t middle = place.leaf + (high - place.leaf) / 2;
        const struct leaf *leaf = &map->leaves[middle];
        if (leaf->pieces[leaf->count - 1].end > offset)
            high = middle;
        else
            place.leaf = middle + 1;
    }
    if (place.leaf == map->leaf_count)
        return place;
    const struct leaf *leaf = &map->leaves[place.leaf];
    for (size_t high = leaf->count; place.piece < high;) {
        size_t middle = place.piece + (high - place.piece) / 2;
        if (leaf->pieces[middle].end > offset)
            high = middle;
        else
            place.piece = middle + 1;
    }
    return place;
}

static int add_leaf(struct extent_map *map, size_t at, const struct piece *pieces, size_t count)
{
    struct leaf leaf = {calloc(count, sizeof *pieces), count, count};
    if (!leaf.pieces ||
        !array_reserve(&map->leaves, &map->leaf_capacity, map->leaf_count + 1, sizeof leaf)) {
        free(leaf.pieces);
        return fail_memory();
    }
    memcpy(leaf.pieces, pieces, count * sizeof *pieces);
    memmove(&map->leaves[at + 1], &map->leaves[at], (map->leaf_count++ - at) * sizeof leaf);
    map->leaves[at] = leaf;
    return CONCORDIA_OK;
}

/* `piece` overlaps none in the map. */
static int insert(struct extent_map *map, struct piece piece)
{
    struct place place = seek(map, piece.start);
    if (place.leaf == map->leaf_count) {
        if (place.leaf == 0 || map->leaves[place.leaf - 1].count == LEAF_PIECES)
            return add_leaf(map, place.leaf, &piece, 1);
        place.piece = map->leaves[--place.leaf].count;
    }
    struct leaf *leaf = &map->leaves[place.leaf];
    if (!array_reserve(&leaf->pieces, &leaf->capacity, leaf->count + 1, sizeof piece))
        return fail_memory();
    memmove(&leaf->pieces[place.piece + 1], &leaf->pieces[place.piece],
            (leaf->count++ - place.piece) * sizeof piece);
    leaf->pieces[place.piece] = piece;
    if (leaf->count <= LEAF_PIECES)
        return CONCORDIA_OK;

    size_t moved = leaf->count / 2;
    leaf->count -= moved;
    return add_leaf(map, place.leaf + 1, leaf->pieces + leaf->count, moved);
}

static void remove_piece(struct extent_map *map, struct place place)
{
    struct leaf *leaf = &map->leaves[place.leaf];
    memmove(&leaf->pieces[place.piece], &leaf->pieces[place.piece + 1],
            (--leaf->count - place.piece) * sizeof *leaf->pieces);
    if (leaf->count > 0)
        return;
    free(leaf->pieces);
    memmove(leaf, leaf + 1, (--map->leaf_count - place.leaf) * sizeof *leaf);
}

int extents_erase(struct extent_map *map, uint64_t start, uint64_t end)
{
    for (;;) {
        struct place place = seek(map, start);
        if (place.leaf == map->leaf_count)
            return CONCORDIA_OK;
        struct piece *piece = &map->leaves[place.leaf].pieces[place.piece];
        if (piece->start >= end)
            return CONCORDIA_OK;

        if (piece->start < start) {
            struct piece rest = {end, piece->end, piece->extent};
            piece->end = start;
            if (rest.start < rest.end)
                return insert(map, rest);
        } else if (piece->end > end) {
            piece->start = end;
        } else {
            remove_piece(map, place);
        }
    }
}

int extents_put(struct extent_map *map, const struct extent *extent)
{
    struct piece piece = {extent->object_offset, extent->object_offset + extent->length, *extent};
    int status = extents_erase(map, piece.start, piece.end);
    return status ? status : insert(map, piece);
}

void extents_clear(struct extent_map *map)
{
    for (size_t i = 0; i < map->leaf_count; i++)
        free(map->leaves[i].pieces);
    free(map->leaves);
    *map = (struct extent_map){0};
}

const struct piece *extents_find(const struct extent_map *map, uint64_t offset)
{
    struct place place = seek(map, offset);
    return place.leaf < map->leaf_count ? &map->leaves[place.leaf].pieces[place.piece] : NULL;
}
