/* The stores that a path or a URL stands for: one, or those ranks of a group that are ours. */
#ifndef STORE_REPLICA_MEMBERS_H
#define STORE_REPLICA_MEMBERS_H

#include <concordia.h>

#include "base/ranks.h"
#include "store/replica/http.h"

struct replica_set {
    const char *path; /* a store, or a group's folder */
    struct location location;
    const char *listed; /* our ranks, as "0-3,8"; or NULL */
    struct ranks launched;
};

struct member {
    char *path;
    struct location location;
    bool is_rank;
    uint32_t rank;

    /* If it was found there: */
    struct concordia_point held;
    uint64_t sealed_wall_ns;
    bool is_set_aside; /* see aside.h */
};

/* Zeroed, it is empty. Free it whatever the outcome. */
struct members {
    struct member *items;
    size_t count, capacity;
};

/* Checks all that needs no network. The texts must outlast the set. */
int replica_set_init(struct replica_set *set, const char *path, const char *url,
                     const char *listed);

/* CONCORDIA_NOT_FOUND: there is none yet. */
int members_here(const struct replica_set *set, struct members *members);

/* There is no store at its path, or one with neither an epoch nor a writer. */
bool member_is_missing(const struct member *member);

/* Whether it is sure, with no help from the server, that none is missing here. */
bool members_are_all_here(const struct replica_set *set);

/* Those whose replicas hold an epoch; with `every`, all that have a key, whosever they are. */
int members_there(const struct replica_set *set, const struct patience *patience, bool every,
                  struct members *members);

void members_free(struct members *members);

/* False unless the name is "rank-R". */
bool rank_of_name(const char *name, uint32_t *rank);

#endif
