/* How far a store's replica is behind it, by the note that its pusher leaves. */
#ifndef CKPTCTL_REPLICATION_LAG_H
#define CKPTCTL_REPLICATION_LAG_H

#include <jansson.h>

#include "store/replica/note.h"
#include "store/store.h"

struct replica_lag {
    struct replica_note note; /* of version 0 if the store has never been pushed or pulled */
    uint64_t epochs, ns;
};

int replica_lag_read(struct store *store, struct replica_lag *lag);

/* For `ckptctl status`. */
json_t *replica_lag_json(const struct replica_lag *lag);
void replica_lag_print(const struct replica_lag *lag);

/* Its epoch, step and history; null if there is none. */
json_t *json_commit(const struct seal *seal);

#endif
