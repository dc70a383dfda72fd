/* Reading the newest sealed epoch of a store. */
#include <inttypes.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "store/store.h"

struct concordia_point store_sealed(struct store *store)
{
    pthread_mutex_lock(&store->catalog_lock);
    struct commit_body sealed = store->catalog.sealed;
    pthread_mutex_unlock(&store->catalog_lock);
    return (struct concordia_point){sealed.epoch, sealed.step, sealed.history};
}

static int find_object(const struct store *store, const char *name, const struct object **object)
{
    int status = store_check_catalog(store);
    if (status)
        return status;
    *object = catalog_find(&store->catalog, name);
    return *object ? CONCORDIA_OK
                   : fail(CONCORDIA_NOT_FOUND, "the store has no object \"%s\"", name);
}

int store_size(struct store *store, const char *name, uint64_t *size, uint64_t *live_bytes)
{
    const struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    int status = find_object(store, name, &object);
    *size = status ? 0 : object->size;
    if (live_bytes)
        *live_bytes = status ? 0 : object_live_bytes(object);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

static int read_object(const struct store *store, const struct object *object, uint64_t at,
                       uint64_t end, store_reader *reader, void *context)
{
    uint64_t verified = 0; /* neighbouring pieces are often of one extent */
    for (const struct piece *piece;
         at < end && (piece = extents_find(&object->extents, at)) && piece->start < end;
         at = piece->end) {
        const struct extent *extent = &piece->extent;
        const unsigned char *bytes = store->medium.base + extent->arena_offset;
        if (extent->arena_offset != verified &&
            hash64(bytes, extent->length, 0) != extent->checksum)
            return fail(CONCORDIA_DAMAGED,
                        "the store %s is damaged: %u bytes at offset %" PRIu64
                        " of \"%s\" fail their checksum",
                        store->medium.path, extent->length, extent->object_offset, object->name);
        verified = extent->arena_offset;

        uint64_t start = max_u64(at, piece->start);
        int status = reader(context, start, bytes + (start - extent->object_offset),
                            min_u64(end, piece->end) - start);
        if (status)
            return status;
    }
    return CONCORDIA_OK;
}

int store_read(struct store *store, const char *name, uint64_t offset, uint64_t length,
               store_reader *reader, void *context)
{
    const struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    int status = find_object(store, name, &object);
    if (!status && (offset > object->size || length > object->size - offset))
        status = fail(CONCORDIA_INVALID,
                      "cannot read %" PRIu64 " bytes at offset %" PRIu64
                      " of \"%s\", which has %" PRIu64,
                      length, offset, name, object->size);
    if (!status)
        status = read_object(store, object, offset, offset + length, reader, context);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct store_listing *)a)->name, ((const struct store_listing *)b)->name);
}

static int copy_names(const struct catalog *catalog, struct store_listing **listing, size_t *count)
{
    *listing = calloc(catalog->objects.count + 1, sizeof **listing);
    if (!*listing)
        return fail_memory();
    for (const struct object *object = NULL; (object = catalog_next(catalog, object));) {
        char *name = strdup(object->name);
        if (!name)
            return fail_memory();
        (*listing)[(*count)++] = (struct store_listing){name, object->size};
    }
    qsort(*listing, *count, sizeof **listing, compare_names);
    return CONCORDIA_OK;
}

int store_list(struct store *store, struct store_listing **listing, size_t *count)
{
    *listing = NULL;
    *count = 0;
    pthread_mutex_lock(&store->catalog_lock);
    int status = store_check_catalog(store);
    if (!status)
        status = copy_names(&store->catalog, listing, count);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

void store_listing_free(struct store_listing *listing, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(listing[i].name);
    free(listing);
}
