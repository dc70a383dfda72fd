/* Getting at the bytes of extents, verified. Zeroed but for the store, a fetcher is ready. */
#ifndef STORE_FETCHER_H
#define STORE_FETCHER_H

#include "store/store.h"

#define FETCHER_SLOTS 4

struct fetcher {
    struct store *store;
    /* Makes no copy of what is mapped: for one who needs no bytes, or knows that they will stay. */
    bool in_place;
    /* An extent that is overwritten in places is wanted again. Slot 0 is for the others. */
    struct fetched {
        struct extent extent; /* of no length, until its bytes are verified */
        unsigned char *bytes;
    } slots[FETCHER_SLOTS];
    unsigned turn;
};

/* `bytes` are those at extent_start, and last until the next call. `name` is for the message. */
int fetcher_get(struct fetcher *fetcher, const char *name, const struct extent *extent,
                const unsigned char **bytes);

/* The same into `copy`, which holds anything after a failure. */
int fetcher_copy(struct fetcher *fetcher, const char *name, const struct extent *extent,
                 unsigned char *copy);

void fetcher_free(struct fetcher *fetcher);

#endif
