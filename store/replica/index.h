/*
 * What a replica holds: groups of records as in a journal, whose extents lie in packs. The slots
 * of the packs stand in for a store's segments, so that a catalog can follow it.
 */
#ifndef STORE_REPLICA_INDEX_H
#define STORE_REPLICA_INDEX_H

#include "store/catalog.h"
#include "store/replica/manifest.h"

extern const struct superblock pack_geometry;

struct pack {
    uint64_t id; /* 0: the slot is free */
    uint32_t length;
    bool condemned;        /* what is live in it is to be sent again */
    unsigned char *unsent; /* its bytes, until the server has them */
};

struct index {
    struct catalog catalog;
    struct pack *packs;
    size_t pack_count, pack_capacity;
};

/* The index must not move. Free it whatever the outcome. */
int index_init(struct index *index);
void index_free(struct index *index);

/* Takes in one whole group. */
int index_apply(struct index *index, const struct records *group, const char *url);

/* Whether the state at the sequence number `floor`, or any after it, has bytes in that pack. */
bool index_needs(const struct index *index, size_t slot, uint64_t floor);

/* Adds the records that would make its state out of nothing, but no seal. */
void index_describe(const struct index *index, struct records *records);

void add_pack_record(struct records *records, size_t slot, uint64_t id);

/* Gets all the parts of a manifest, and checks them. CONCORDIA_NOT_FOUND: one has gone. */
int log_get(struct s3 *s3, const struct manifest *manifest, struct records *log);

/* A view of the group that begins at `*at`, which moves past it. False: there is none. */
bool log_next(const struct records *log, size_t *at, struct records *group);

static inline const struct seal *group_seal(const struct records *group)
{
    return (const struct seal *)(record_at(group, group->last) + 1);
}

uint64_t group_payload(const struct records *group);

/* About the room that it takes in a store on a disk. */
uint64_t group_cost(const struct records *group);

/* What the groups after a rank's oldest epoch may cost. */
static inline uint64_t trail_budget(uint64_t capacity)
{
    return capacity / 4;
}

#endif
