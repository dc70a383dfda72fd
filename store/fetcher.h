/* Getting at the bytes of extents, verified. Zeroed but for the store, a fetcher is ready. */
#ifndef STORE_FETCHER_H
#define STORE_FETCHER_H

#include "store/store.h"

#define FETCHER_SLOTS 4

struct fetcher {
    struct store *store;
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

void fetcher_free(struct fetcher *fetcher);

#endif
