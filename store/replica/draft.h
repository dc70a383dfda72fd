/*
 * A replica in the making: its index as the next manifest is to have it, the changes that will be
 * its next group, and the packs that the server has yet to get. It must not move.
 */
#ifndef STORE_REPLICA_DRAFT_H
#define STORE_REPLICA_DRAFT_H

#include "store/replica/index.h"

struct draft {
    struct s3 *s3;
    uint64_t seed;
    struct index index;     /* with the pending changes made */
    struct records changes; /* for the caller to add to, and then to settle */
    struct records pending;
    bool jumps;   /* they lead to some other epoch than the next, so all before it is given up */
    bool is_lost; /* memory ran out in mid-change, so it is fit only to be freed */

    struct records log;
    struct seal oldest, newest;
    size_t trail_at; /* where in the log the groups after the oldest begin */
    uint64_t trail_cost;
    size_t base_bytes;  /* of the log's first group, when that was last made anew */
    size_t sent_length; /* how much of the log the manifest's parts have */

    size_t open_slot;
    bool has_open_pack;
    uint64_t unsent_bytes, unsent_limit;
    bool has_sent; /* any pack, since the caller last cleared this */
};

/* Both begin one. Free it whatever the outcome. */
int draft_begin_empty(struct draft *draft, struct s3 *s3);
int draft_begin_from(struct draft *draft, struct s3 *s3, const struct manifest *manifest);
void draft_free(struct draft *draft);

/* Makes `changes` pending. */
int draft_settle(struct draft *draft);

/* Adds a change that writes one piece, and may send packs first to make room for it. */
int draft_write(struct draft *draft, const char *name, uint64_t offset, const void *bytes,
                uint32_t length);

/* Ends a group, and gives up the oldest epochs until the rest cost no more than `budget`. */
int draft_seal(struct draft *draft, const struct seal *commit, uint64_t budget);

int draft_send_packs(struct draft *draft);

/* Puts a description of a state in place of the records that led to it, if they are far longer. */
int draft_shorten(struct draft *draft);

/* Sends what is new of the log, and enters it in the manifest, which the caller then puts. */
int draft_send_log(struct draft *draft, struct manifest *manifest);

#endif
