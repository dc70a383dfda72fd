#include "store/follow/difference.h"

static int report_record(const struct record *record, void *object,
                         const struct change_listener *listener)
{
    if (record->header->type == RECORD_DROP)
        return listener->changed(object, 0, UINT64_MAX);
    if (record->header->type == RECORD_TRUNCATE)
        return listener->changed(object, *(const uint64_t *)record->body, UINT64_MAX);
    const struct extent *extents;
    int status = CONCORDIA_OK;
    for (size_t i = 0, count = record_extents(record, &extents); i < count && !status; i++)
        status = listener->changed(object, extent_start(&extents[i]), extent_end(&extents[i]));
    return status;
}

int difference_of_group(const struct records *group, bool is_amendment,
                        const struct change_listener *listener)
{
    struct record record;
    int status = CONCORDIA_OK;
    for (size_t at = 0; !status && records_next(group, &at, &record);) {
        bool counts = *record.name && !(is_amendment && record.header->type == RECORD_WRITE);
        void *object = counts ? listener->find(listener->context, record.name) : NULL;
        if (object)
            status = report_record(&record, object, listener);
    }
    return status;
}

/* By checksum, since the place of an extent may have been reused for other bytes. */
static bool has_same_bytes(const struct object *object, const struct extent *extent)
{
    const struct extent *own = object ? extents_find(&object->extents, extent_start(extent)) : NULL;
    return own && own->object_offset == extent->object_offset && own->length == extent->length &&
           own->checksum == extent->checksum && extent_start(own) <= extent_start(extent) &&
           extent_end(own) >= extent_end(extent);
}

/* Reports each extent of `catalog` that `other` does not hold as it is. */
static int report_surplus(const struct catalog *catalog, const struct catalog *other,
                          const struct change_listener *listener)
{
    int status = CONCORDIA_OK;
    for (const struct object *object = NULL; !status && (object = catalog_next(catalog, object));) {
        void *handle = listener->find(listener->context, object->name);
        if (!handle)
            continue;
        const struct object *counterpart = catalog_find(other, object->name);
        FOR_EACH_EXTENT (extent, object, 0)
            if (!status && !has_same_bytes(counterpart, extent))
                status = listener->changed(handle, extent_start(extent), extent_end(extent));
    }
    return status;
}

int difference_of_catalogs(const struct catalog *before, const struct catalog *after,
                           const struct change_listener *listener)
{
    int status = report_surplus(after, before, listener);
    return status ? status : report_surplus(before, after, listener);
}
