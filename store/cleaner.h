/*
 * Keeping room free in a store of fixed size. Cheapest first: give up history, rewrite the journal,
 * move what is live out of mostly dead segments, evict cache objects. The files are in cleaner/.
 */
#ifndef STORE_CLEANER_H
#define STORE_CLEANER_H

#include "store/holds.h"
#include "store/space.h"

struct store;
struct seal;
struct catalog;

struct ranked_segment {
    uint64_t key;
    uint32_t segment;
};

struct cleaner {
    pthread_mutex_t compacting;
    pthread_mutex_t working;     /* one move or rewrite at a time */
    _Atomic uint64_t kept_epoch; /* it and the store's oldest_epoch change only under `lock` */
    _Atomic uint64_t refused_bytes;
    atomic_bool stopping;

    /* With the journal's lock. */
    struct holds holds;
    struct ranked_segment *ranking; /* room for every segment */
    uint64_t demand;                /* what recent epochs have needed */
    uint64_t woken_at_bytes;        /* the count of written bytes at its last waking */
    uint64_t rewritten_bytes;       /* what the last rewrite left of the journal */

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool running, wanted;
};

/* ---- thread.c ---- */

void cleaner_init(struct cleaner *cleaner, uint64_t hold_ns);
int cleaner_prepare(struct store *store);
int cleaner_start(struct store *store);
void cleaner_stop(struct store *store);

/* With the journal's lock, after epochs that took about `bytes` each. */
void cleaner_hear_seal(struct store *store, uint64_t bytes);
void cleaner_hear_refusal(struct store *store, uint64_t bytes);

/* ---- policy.c ---- */

/* With the journal's lock: whether a pass might find something to do. */
bool cleaner_is_due(struct store *store);

/* Does the most useful thing, once. */
int cleaner_pass(struct store *store, bool *worked);

/* ---- reclaim.c. With the journal's lock. ---- */

/* Frees segments that only history needs, oldest first, until a grant of `bytes` would succeed. */
int reclaim_room(struct store *store, enum claim claim, uint64_t bytes);

/* How far readers let the floor rise. With `press`, their holds begin to expire. */
uint64_t floor_limit(struct store *store, bool press);

/* Only in memory: the caller persists the anchor. False: an earlier epoch is to be kept. */
bool floor_raise(struct store *store, uint64_t sequence, uint64_t epoch);

/* The floor stays at or below this epoch from now on. It needs no lock. */
int floor_keep(struct store *store, uint64_t epoch);

/* ---- move.c. With `working`. ---- */

struct move_order {
    uint64_t fullest; /* a segment with more live bytes is passed over */
    uint64_t gain;    /* that is enough */
    bool condemned;   /* take those segments instead, however full */
};

/* A segment with more live bytes than this would cost as much to move as it gave. */
uint64_t move_break_even(const struct store *store);

int move_segments(struct store *store, struct move_order order, bool *moved);

/* ---- rewrite.c. With `working`, once there is a thread. ---- */

/*
 * Replaces the journal by one that begins with the state at some seal. That is no
 * later than `limit`, nor than leaves `history_bytes` of records after it.
 */
int rewrite_journal(struct store *store, uint64_t limit, uint64_t history_bytes);

/* The first keeps the history if it can, and the second as little as it may. */
int rewrite_in_full(struct store *store);
int rewrite_for_room(struct store *store);

/* The new journal holds the store's own catalog alone, under this seal. */
int rewrite_as(struct store *store, const struct seal *seal);

/* It holds a retained epoch alone, or nothing for 0. The store's catalog is then out of date. */
int rewrite_back(struct store *store, uint64_t epoch);

/* ---- compact.c ---- */

typedef void progress_report(uint64_t done, uint64_t total);

/* Frees all that the newest epoch lacks, and with `erase` zeroes it. `report` may be NULL. */
int store_compact(struct store *store, bool erase, progress_report *report);

#endif
