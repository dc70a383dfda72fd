#include "store/catalog.h"

#include "base/error.h"

static_assert(offsetof(struct object, node) == 0, "a node is cast to its object");

int catalog_init(struct catalog *catalog, const struct superblock *superblock)
{
    *catalog = (struct catalog){.usage = {superblock, .seal = &catalog->sealed}};
    TAILQ_INIT(&catalog->cache);
    TAILQ_INIT(&catalog->evicted);
    catalog->usage.segments = calloc(superblock->segment_count, sizeof *catalog->usage.segments);
    return catalog->usage.segments ? CONCORDIA_OK : fail_memory();
}

static void free_object(void *node)
{
    struct object *object = node;
    extents_free(&object->extents);
    free(object);
}

void catalog_free(struct catalog *catalog)
{
    table_clear(&catalog->objects, free_object);
    free(catalog->usage.segments);
    *catalog = (struct catalog){0};
}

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
    if (*object)
        return CONCORDIA_OK;
    *object = table_add(&catalog->objects, offsetof(struct object, name), name);
    if (!*object)
        return fail_memory();
    catalog->name_bytes += record_body_offset(strlen(name));
    return CONCORDIA_OK;
}

void catalog_drop(struct catalog *catalog, struct object *object)
{
    catalog_set_tenure(catalog, object, TENURE_KEPT);
    FOR_EACH_EXTENT (extent, object, 0) {
        usage_remove(&catalog->usage, extent, extent_end(extent) - extent_start(extent));
        catalog->usage.extents--;
    }
    catalog->name_bytes -= record_body_offset(strlen(object->name));
    table_remove(&catalog->objects, &object->node);
    free_object(object);
}

static struct object_queue *queue_of(struct catalog *catalog, const struct object *object)
{
    return object->tenure == TENURE_EVICTED ? &catalog->evicted : &catalog->cache;
}

void catalog_set_tenure(struct catalog *catalog, struct object *object, enum tenure tenure)
{
    bool was_cache = object->tenure != TENURE_KEPT, is_cache = tenure != TENURE_KEPT;
    if (was_cache)
        TAILQ_REMOVE(queue_of(catalog, object), object, queue);
    object->tenure = tenure;
    if (is_cache)
        TAILQ_INSERT_TAIL(queue_of(catalog, object), object, queue);
    if (is_cache != was_cache)
        catalog->cache_bytes += is_cache ? object->extents.live_bytes : -object->extents.live_bytes;
}

/* An object has a write, a truncate and a cache record, and a head for each further write. */
static uint64_t index_bytes(uint64_t objects, uint64_t name_bytes, uint64_t extents)
{
    uint64_t per_extent = sizeof(struct extent) +
                          divide_up(record_body_offset(CONCORDIA_NAME_MAX), EXTENTS_PER_RECORD);
    return 3 * name_bytes + 2 * sizeof(uint64_t) * objects + per_extent * extents;
}

uint64_t catalog_index_bytes(const struct catalog *catalog)
{
    return index_bytes(catalog->objects.count, catalog->name_bytes, catalog->usage.extents);
}

/* Each record may make an object, and each extent may also split one in two. */
uint64_t catalog_index_growth(const struct records *records)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < records->length; at += record_at(records, at)->length) {
        const struct record_header *record = record_at(records, at);
        size_t head = record_body_offset(record->name_length);
        if (record->type == RECORD_WRITE || record->type == RECORD_TRUNCATE)
            bytes += index_bytes(1, head, (record->length - head) / sizeof(struct extent) * 2);
    }
    return bytes;
}
