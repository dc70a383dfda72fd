#include "store/catalog.h"

#include "base/error.h"
#include "base/util.h"

static_assert(offsetof(struct object, node) == 0, "a node is cast to its object");

struct object *catalog_find(const struct catalog *catalog, const char *name)
{
    return (struct object *)table_find(&catalog->objects, name);
}

const struct object *catalog_next(const struct catalog *catalog, const struct object *object)
{
    return (struct object *)table_next(&catalog->objects, (const struct table_node *)object);
}

int catalog_find_or_create(struct catalog *catalog, const char *name, struct object **object)
{
    *object = catalog_find(catalog, name);
    if (!*object)
        *object = table_add(&catalog->objects, offsetof(struct object, name), name);
    return *object ? CONCORDIA_OK : fail_memory();
}

static void free_object(void *node)
{
    struct object *object = node;
    extents_clear(&object->extents);
    free(object);
}

void catalog_drop(struct catalog *catalog, const char *name)
{
    struct object *object = catalog_find(catalog, name);
    if (!object)
        return;
    table_remove(&catalog->objects, &object->node);
    free_object(object);
}

void catalog_clear(struct catalog *catalog)
{
    table_clear(&catalog->objects, free_object);
}

int object_write(struct object *object, const struct extent *extent)
{
    object->size = max_u64(object->size, extent->object_offset + extent->length);
    return extents_put(&object->extents, extent);
}

int object_truncate(struct object *object, uint64_t size)
{
    object->size = size;
    return extents_erase(&object->extents, size, UINT64_MAX);
}

uint64_t object_live_bytes(const struct object *object)
{
    uint64_t bytes = 0;
    for (const struct piece *piece = extents_find(&object->extents, 0); piece;
         piece = extents_find(&object->extents, piece->end))
        bytes += piece->end - piece->start;
    return bytes;
}
