/* Verifying many extents at a time, on more threads the more bytes there have been. */
#ifndef STORE_BULK_H
#define STORE_BULK_H

#include "base/team.h"
#include "store/fetcher.h"

/* Set the first two and zero the rest. It must not move. */
struct bulk {
    struct store *store;
    bool in_place; /* as a fetcher's */

    struct bulk_part {
        struct extent extent;
        unsigned char *copy;
    } * parts;
    size_t count, capacity;
    uint64_t bytes, bytes_ever;
    struct team team;
    struct fetcher fetchers[TEAM_MAX];
};

/* Unless `copy` is NULL, bulk_run puts the bytes there, which are anything if it fails. */
int bulk_add(struct bulk *bulk, const struct extent *extent, void *copy);

/*
 * Verifies and forgets what was added, and fails as the first of those that does. `reader`, unless
 * NULL, gets the verified bytes in any order, on several threads at once.
 */
int bulk_run(struct bulk *bulk, const char *name, store_reader *reader, void *context);

void bulk_free(struct bulk *bulk);

#endif
