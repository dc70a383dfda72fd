/* The objects of one epoch, in memory. */
#ifndef STORE_CATALOG_H
#define STORE_CATALOG_H

#include <sys/queue.h>

#include "base/table.h"
#include "store/extents.h"
#include "store/records.h"

enum tenure {
    TENURE_KEPT,
    TENURE_CACHE,
    /* Only a writer has these: what it knows of a cache object, and has yet to log. */
    TENURE_READ,   /* used since it was last logged as cache */
    TENURE_PINNED, /* being taken back, so not to be evicted */
    TENURE_EVICTED /* as good as dropped */
};

struct object {
    struct table_node node;
    uint64_t size;
    struct extent_map extents;
    TAILQ_ENTRY(object) queue;
    enum tenure tenure;
    char name[];
};

TAILQ_HEAD(object_queue, object);

struct catalog {
    struct table objects;
    struct seal sealed;
    struct usage usage;
    struct object_queue cache; /* least recently used first */
    struct object_queue evicted;
    uint64_t cache_bytes; /* live in both queues */
    uint64_t name_bytes;  /* of one record's head for each object */
};

/* ---- catalog.c ---- */

/* The catalog must not move. Free it whatever the outcome. */
int catalog_init(struct catalog *catalog, const struct superblock *superblock);
void catalog_free(struct catalog *catalog);

struct object *catalog_find(const struct catalog *catalog, const char *name);
int catalog_find_or_create(struct catalog *catalog, const char *name, struct object **object);
void catalog_drop(struct catalog *catalog, struct object *object);

/* The object after `object` in no useful order, or the first if it is NULL. */
const struct object *catalog_next(const struct catalog *catalog, const struct object *object);

/* Also moves it to the back of its queue. */
void catalog_set_tenure(struct catalog *catalog, struct object *object, enum tenure tenure);

/* At most this much journal describes the whole catalog. */
uint64_t catalog_index_bytes(const struct catalog *catalog);

/* At most this much more does after these records. */
uint64_t catalog_index_growth(const struct records *records);

#define FOR_EACH_EXTENT(extent, object, start)                                              \
    for (const struct extent *(extent) = extents_find(&(object)->extents, start); (extent); \
         (extent) = extents_find(&(object)->extents, extent_end(extent)))

/* ---- apply.c ---- */

/* Makes the changes of each whole group. After a failure the catalog is fit only to be freed. */
int catalog_apply(struct catalog *catalog, const struct records *records, const char *path);

#endif
