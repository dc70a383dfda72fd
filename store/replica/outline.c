/* Giving a draft its store's objects, sizes, holes and cache marks, and finding what is stale. */
#include "base/error.h"
#include "store/replica/mirror.h"
#include "store/replica/stale.h"

#define WASTE_SLACK (1 * MIB)
#define SMALL_PACK_BYTES (1 * MIB)
#define SMALL_PACKS_MAX 128

static int follow_write(struct mirror *mirror, const struct record *record)
{
    const struct extent *extents;
    size_t count = record_extents(record, &extents);
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = stale_add(&mirror->stale, record->name, extent_start(&extents[i]),
                           extent_end(&extents[i]));
    /* It exists from here on, for a mark that may follow. Its bytes will give it its size. */
    if (!catalog_find(&mirror->draft->index.catalog, record->name))
        records_add(&mirror->draft->changes, RECORD_WRITE, record->name, NULL, 0);
    return status;
}

int outline_follow(struct mirror *mirror, bool is_amendment)
{
    const struct records *group = &mirror->source->reader.group;
    struct draft *draft = mirror->draft;
    struct record record;
    int status = CONCORDIA_OK;
    for (size_t at = 0; !status && records_next(group, &at, &record);) {
        enum record_type type = record.header->type;
        if (type == RECORD_WRITE && !is_amendment)
            status = follow_write(mirror, &record);
        if (type == RECORD_DROP)
            stale_forget(&mirror->stale, record.name);
        if (type == RECORD_DROP || type == RECORD_TRUNCATE || type == RECORD_CACHE)
            records_add(&draft->changes, type, record.name, record.body, record.body_length);
        if (!status)
            status = draft_settle(draft);
    }
    return status;
}

/* Where `copy` first has bytes and `object` has none; UINT64_MAX if nowhere. */
static uint64_t first_surplus(const struct object *copy, const struct object *object)
{
    FOR_EACH_EXTENT (extent, copy, 0)
        for (uint64_t at = extent_start(extent); at < extent_end(extent);) {
            const struct extent *own = extents_find(&object->extents, at);
            if (!own || extent_start(own) > at)
                return at;
            at = extent_end(own);
        }
    return UINT64_MAX;
}

static int compare_object(struct mirror *mirror, const struct object *object, bool is_known)
{
    struct records *changes = &mirror->draft->changes;
    const struct object *copy = catalog_find(&mirror->draft->index.catalog, object->name);
    /* No record makes a hole, so the copy is cut there, and what follows is sent again. */
    uint64_t cut = copy ? first_surplus(copy, object) : 0;
    if (cut < object->size && copy)
        records_add_value(changes, RECORD_TRUNCATE, object->name, cut);
    if (cut != UINT64_MAX || copy->size != object->size)
        records_add_value(changes, RECORD_TRUNCATE, object->name, object->size);
    if (copy && copy->tenure != TENURE_KEPT && object->tenure == TENURE_KEPT)
        records_add_value(changes, RECORD_CACHE, object->name, 0);
    uint64_t from = is_known ? cut : 0;
    return from < object->size ? stale_add(&mirror->stale, object->name, from, object->size)
                               : CONCORDIA_OK;
}

/* A mark moves its object to the back, so those that are in order already need none. */
static void compare_cache(struct mirror *mirror)
{
    const struct object *wanted = TAILQ_FIRST(&mirror->source->store.catalog.cache), *copy;
    TAILQ_FOREACH (copy, &mirror->draft->index.catalog.cache, queue)
        if (wanted && strcmp(copy->name, wanted->name) == 0)
            wanted = TAILQ_NEXT(wanted, queue);
    for (; wanted; wanted = TAILQ_NEXT(wanted, queue))
        records_add_value(&mirror->draft->changes, RECORD_CACHE, wanted->name, 1);
}

int outline_compare(struct mirror *mirror, bool is_known)
{
    const struct catalog *own = &mirror->source->store.catalog;
    struct draft *draft = mirror->draft;
    const struct object *object = NULL;
    while ((object = catalog_next(&draft->index.catalog, object)))
        if (!catalog_find(own, object->name))
            records_add(&draft->changes, RECORD_DROP, object->name, NULL, 0);
    int status = CONCORDIA_OK;
    while (!status && (object = catalog_next(own, object)))
        status = compare_object(mirror, object, is_known);
    if (!status)
        status = draft_settle(draft);
    if (status)
        return status;
    compare_cache(mirror);
    return draft_settle(draft);
}

static uint64_t live_in(const struct index *index, size_t slot)
{
    return index->packs[slot].condemned ? 0 : index->catalog.usage.segments[slot].live_bytes;
}

/* Returns whether there are any. They are few at a time, since they weigh on one epoch. */
static bool choose_packs(struct index *index, uint64_t most)
{
    uint64_t held = 0, live = 0, small = 0, chosen = 0;
    for (size_t slot = 0; slot < index->pack_count; slot++)
        if (live_in(index, slot) > 0) {
            held += index->packs[slot].length;
            live += live_in(index, slot);
            small += index->packs[slot].length < SMALL_PACK_BYTES;
        }
    bool is_wasteful = held > 2 * live + WASTE_SLACK;
    for (size_t slot = 0; slot < index->pack_count && chosen < most; slot++) {
        struct pack *pack = &index->packs[slot];
        uint64_t bytes = live_in(index, slot);
        if (bytes > 0 && ((is_wasteful && bytes < pack->length / 2) ||
                          (small > SMALL_PACKS_MAX && pack->length < SMALL_PACK_BYTES))) {
            pack->condemned = true;
            chosen += bytes;
        }
    }
    return chosen > 0;
}

int outline_condemn_packs(struct mirror *mirror)
{
    struct index *index = &mirror->draft->index;
    if (!choose_packs(index, mirror->budget ? mirror->budget / 4 : UINT64_MAX))
        return CONCORDIA_OK;
    int status = CONCORDIA_OK;
    for (const struct object *object = NULL; (object = catalog_next(&index->catalog, object));)
        FOR_EACH_EXTENT (extent, object, 0)
            if (!status && index->packs[segment_at(&pack_geometry, extent->arena_offset)].condemned)
                status = stale_add(&mirror->stale, object->name, extent_start(extent),
                                   extent_end(extent));
    return status;
}
