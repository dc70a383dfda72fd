/* Making a store from a replica. */
#ifndef STORE_REPLICA_PULL_H
#define STORE_REPLICA_PULL_H

#include "store/format.h"
#include "store/replica/members.h"
#include "store/replica/s3.h"

struct pull_result {
    struct seal newest;
    uint64_t oldest_epoch; /* that the new store retains */
    uint64_t received_bytes;
};

/*
 * The store appears whole or not at all. CONCORDIA_NOT_FOUND: the replica holds no epoch. Only with
 * `replaces` may a store be there already, and then it must have no writer.
 */
int replica_pull(const struct member *member, const struct patience *patience, bool replaces,
                 struct pull_result *result);

/* ---- unpack.c ---- */

struct manifest;
struct store;

/* Fills an empty store. CONCORDIA_NOT_FOUND: a file of that manifest has gone. */
int replica_unpack(struct s3 *s3, const struct manifest *manifest, struct store *store);

#endif
