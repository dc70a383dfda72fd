/* What records mean: their effect on a catalog. */
#include <inttypes.h>

#include "base/error.h"
#include "store/catalog.h"

static int fail_impossible(const char *what)
{
    return fail(CONCORDIA_DAMAGED, "an impossible %s", what);
}

static bool is_possible(const struct extent *extent, const struct superblock *superblock)
{
    uint64_t segment = segment_at(superblock, extent->arena_offset);
    return extent->length <= EXTENT_BYTES_MAX &&
           (uint32_t)extent->dead_head + extent->dead_tail < extent->length &&
           extent->object_offset <= OBJECT_BYTES_MAX - extent->length &&
           segment < superblock->segment_count &&
           extent->arena_offset + extent->length <= segment_offset(superblock, segment + 1);
}

static int apply_write(struct catalog *catalog, const struct record *record, struct object *object)
{
    if (record->body_length % sizeof(struct extent) != 0)
        return fail_impossible("extent");
    const struct extent *extents;
    int status = CONCORDIA_OK;
    for (size_t i = 0, count = record_extents(record, &extents); i < count && !status; i++) {
        if (!is_possible(&extents[i], catalog->usage.superblock))
            return fail_impossible("extent");
        object->size = max_u64(object->size, extent_end(&extents[i]));
        status = extents_put(&object->extents, &catalog->usage, &extents[i]);
    }
    return status;
}

static int apply_truncate(struct catalog *catalog, const struct record *record,
                          struct object *object)
{
    const uint64_t *size = record->body;
    if (record->body_length != sizeof *size || *size > OBJECT_BYTES_MAX)
        return fail_impossible("size");
    object->size = *size;
    return extents_erase(&object->extents, &catalog->usage, *size, UINT64_MAX);
}

static int apply_resize(struct catalog *catalog, const struct record *record)
{
    struct object *object;
    int status = catalog_find_or_create(catalog, record->name, &object);
    if (status)
        return status;
    uint64_t before = object->extents.live_bytes;
    status = record->header->type == RECORD_WRITE ? apply_write(catalog, record, object)
                                                  : apply_truncate(catalog, record, object);
    if (object->tenure != TENURE_KEPT)
        catalog->cache_bytes += object->extents.live_bytes - before;
    return status;
}

static int apply_cache(struct catalog *catalog, const struct record *record, struct object *object)
{
    const uint64_t *evictable = record->body;
    if (record->body_length != sizeof *evictable || *evictable > 1)
        return fail_impossible("cache record");
    /* A use that was logged just before a pin must not undo it. */
    if (object && !(*evictable && object->tenure == TENURE_PINNED))
        catalog_set_tenure(catalog, object, *evictable ? TENURE_CACHE : TENURE_KEPT);
    return CONCORDIA_OK;
}

static int apply_record(struct catalog *catalog, const struct record *record)
{
    const struct record_header *header = record->header;
    bool resizes = header->type == RECORD_WRITE || header->type == RECORD_TRUNCATE;
    if (!resizes && header->type != RECORD_DROP && header->type != RECORD_CACHE)
        return header->type == RECORD_START || header->flags & RECORD_SKIPPABLE
                   ? CONCORDIA_OK
                   : fail(CONCORDIA_UNSUPPORTED, "record type %u", header->type);
    if (header->name_length == 0 || strlen(record->name) != header->name_length)
        return fail_impossible("name");
    if (resizes)
        return apply_resize(catalog, record);

    struct object *object = catalog_find(catalog, record->name);
    if (header->type == RECORD_CACHE)
        return apply_cache(catalog, record, object);
    if (object)
        catalog_drop(catalog, object);
    return CONCORDIA_OK;
}

int catalog_apply(struct catalog *catalog, const struct records *records, const char *path)
{
    int status = CONCORDIA_OK;
    struct record record;
    for (size_t at = 0, end = 0; !status && end < records->length;) {
        const struct record_header *header = record_at(records, end);
        if (header->type == RECORD_SEAL) {
            catalog->sealed = *(const struct seal *)(header + 1);
            while (!status && at < end && records_next(records, &at, &record))
                status = apply_record(catalog, &record);
            at += header->length;
        }
        end += header->length;
    }
    if (status == CONCORDIA_DAMAGED)
        return fail(status, "the store %s is damaged: epoch %" PRIu64 " has %s", path,
                    catalog->sealed.epoch, error_message());
    if (status == CONCORDIA_UNSUPPORTED)
        return fail(status, "the store %s needs a later Concordia (%s)", path, error_message());
    return status;
}
