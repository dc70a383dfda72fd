/* The objects of one epoch, in memory. Zeroed, a catalog is empty. */
#ifndef STORE_CATALOG_H
#define STORE_CATALOG_H

#include "base/table.h"
#include "store/extents.h"

struct object {
    struct table_node node;
    uint64_t size;
    struct extent_map extents;
    char name[];
};

struct catalog {
    struct table objects;
    struct commit_body sealed;
};

struct object *catalog_find(const struct catalog *catalog, const char *name);
int catalog_find_or_create(struct catalog *catalog, const char *name, struct object **object);
void catalog_drop(struct catalog *catalog, const char *name);
void catalog_clear(struct catalog *catalog);

/* The object after `object` in no useful order, or the first if it is NULL. */
const struct object *catalog_next(const struct catalog *catalog, const struct object *object);

int object_write(struct object *object, const struct extent *extent);
int object_truncate(struct object *object, uint64_t size);

/* Its size, less its holes. */
uint64_t object_live_bytes(const struct object *object);

#endif
