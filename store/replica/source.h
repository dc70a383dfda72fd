/*
 * A store as its pusher sees it: a reader that moves along the journal and takes no hold, so that
 * the writer never waits for it. Whatever the writer has reused meanwhile is CONCORDIA_EXPIRED.
 */
#ifndef STORE_REPLICA_SOURCE_H
#define STORE_REPLICA_SOURCE_H

#include "store/fetcher.h"

struct source {
    struct store store;           /* its medium, superblock, anchor and catalog, and nothing else */
    struct journal_reader reader; /* has the group that the catalog took in last */
    struct fetcher fetcher;
};

/* CONCORDIA_LOCKED: it has another pusher. It must not move. Close it whatever the outcome. */
int source_open(struct source *source, const char *path);
void source_close(struct source *source);

/* Whether its path has come to name another store, or none. */
bool source_has_gone(struct source *source);

struct survey {
    struct seal newest;
    uint64_t first; /* the sequence number of the journal's first seal */
    uint64_t known; /* that of the last seal of the commit asked for, or 0 */
    uint64_t start; /* that of the first retained seal whose successors are within the budget */
};

/* Looks through the present journal, and goes back to before its first group. */
int source_rewind(struct source *source, const struct seal *known, uint64_t budget,
                  struct survey *survey);

/* Takes in the next group, if there is one. CONCORDIA_EXPIRED: the journal has been replaced. */
int source_next(struct source *source, bool *moved);

/* The sequence number that the writer has reached, at the least. */
int source_reached(struct source *source, uint64_t *sequence);

/* Copies what an object of the catalog has from `start` on, up to `*end` or its next hole. */
int source_read(struct source *source, const struct object *object, uint64_t start, uint64_t *end,
                unsigned char *bytes);

/* The size of its group, or 0 if its last writer was in none. */
uint32_t source_ranks(struct source *source);

#endif
