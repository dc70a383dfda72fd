/* Reading the objects of a store's catalog. */
#include <inttypes.h>

#include "base/error.h"
#include "store/fetcher.h"

#define OBJECTS_MAX (UINT64_C(1) << 24)
#define BYTES_PER_OBJECT 512

struct concordia_point store_sealed(struct store *store)
{
    pthread_mutex_lock(&store->catalog_lock);
    struct seal sealed = store->catalog.sealed;
    pthread_mutex_unlock(&store->catalog_lock);
    return (struct concordia_point){sealed.epoch, sealed.step, sealed.history};
}

static int find_object(const struct store *store, const char *name, struct object **object)
{
    int status = store_check_catalog(store);
    if (status)
        return status;
    *object = catalog_find(&store->catalog, name);
    if (!*object || (*object)->tenure == TENURE_EVICTED)
        return fail(CONCORDIA_NOT_FOUND, "the store has no object \"%s\"", name);
    return CONCORDIA_OK;
}

static struct object_facts facts_of(const struct object *object)
{
    return (struct object_facts){object->size, object->extents.live_bytes,
                                 object->tenure != TENURE_KEPT};
}

int store_stat(struct store *store, const char *name, struct object_facts *facts)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    int status = find_object(store, name, &object);
    *facts = status ? (struct object_facts){0} : facts_of(object);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

bool store_holds(struct store *store, const char *name, uint64_t offset)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    const struct extent *extent =
        find_object(store, name, &object) ? NULL : extents_find(&object->extents, offset);
    bool holds = extent && extent_start(extent) <= offset;
    pthread_mutex_unlock(&store->catalog_lock);
    return holds;
}

static void note_use(struct store *store, struct object *object)
{
    if (object->tenure == TENURE_CACHE || object->tenure == TENURE_READ)
        catalog_set_tenure(&store->catalog, object, TENURE_READ);
}

void store_touch(struct store *store, const char *name)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    if (find_object(store, name, &object) == CONCORDIA_OK)
        note_use(store, object);
    pthread_mutex_unlock(&store->catalog_lock);
}

int store_read_begin(struct store *store, const char *name, uint64_t offset, uint64_t length,
                     struct store_cursor *cursor)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    int status = find_object(store, name, &object);
    if (!status && (offset > object->size || length > object->size - offset))
        status = fail(CONCORDIA_INVALID,
                      "cannot read %" PRIu64 " bytes at offset %" PRIu64
                      " of \"%s\", which has %" PRIu64,
                      length, offset, name, object->size);
    if (status)
        pthread_mutex_unlock(&store->catalog_lock);
    else
        *cursor = (struct store_cursor){store, object, offset, offset + length};
    return status;
}

bool store_read_next(struct store_cursor *cursor, struct extent *piece)
{
    const struct extent *extent = cursor->offset < cursor->end
                                      ? extents_find(&cursor->object->extents, cursor->offset)
                                      : NULL;
    if (!extent || extent_start(extent) >= cursor->end) {
        cursor->offset = cursor->end;
        return false;
    }
    *piece = extent_part(*extent, cursor->offset, cursor->end);
    cursor->offset = extent_end(piece);
    return true;
}

int store_read_end(struct store_cursor *cursor, int status)
{
    struct store *store = cursor->store;
    if (status == CONCORDIA_DAMAGED && !store->writer &&
        store_check_expiry(store, store->catalog.sealed.sequence, false) == CONCORDIA_EXPIRED)
        status = CONCORDIA_EXPIRED;
    if (!status)
        note_use(store, cursor->object);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

int store_read(struct store *store, const char *name, uint64_t offset, uint64_t length,
               store_reader *reader, void *context)
{
    struct store_cursor cursor;
    int status = store_read_begin(store, name, offset, length, &cursor);
    if (status)
        return status;
    struct fetcher fetcher = {.store = store};
    for (struct extent piece; !status && store_read_next(&cursor, &piece);) {
        const unsigned char *bytes;
        status = fetcher_get(&fetcher, name, &piece, &bytes);
        if (!status)
            status = reader(context, extent_start(&piece), bytes, extent_bytes(&piece));
    }
    fetcher_free(&fetcher);
    return store_read_end(&cursor, status);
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
        if (object->tenure == TENURE_EVICTED)
            continue;
        char *name = strdup(object->name);
        if (!name)
            return fail_memory();
        (*listing)[(*count)++] = (struct store_listing){name, facts_of(object)};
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

int store_pin(struct store *store, const char *name)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    int status = find_object(store, name, &object);
    if (!status && object->tenure != TENURE_KEPT)
        catalog_set_tenure(&store->catalog, object, TENURE_PINNED);
    pthread_mutex_unlock(&store->catalog_lock);
    return status;
}

void store_unpin_all(struct store *store)
{
    struct object *object;
    pthread_mutex_lock(&store->catalog_lock);
    TAILQ_FOREACH (object, &store->catalog.cache, queue)
        if (object->tenure == TENURE_PINNED)
            object->tenure = TENURE_CACHE;
    pthread_mutex_unlock(&store->catalog_lock);
}

uint64_t store_object_count(struct store *store)
{
    pthread_mutex_lock(&store->catalog_lock);
    uint64_t count = store->catalog.objects.count;
    pthread_mutex_unlock(&store->catalog_lock);
    return count;
}

/* Each takes the writer's memory, which an object with no bytes would not pay for in room. */
uint64_t store_object_limit(const struct store *store)
{
    return min_u64(store->superblock.capacity / BYTES_PER_OBJECT, OBJECTS_MAX);
}
