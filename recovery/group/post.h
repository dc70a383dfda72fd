/*
 * What a rank tells the others through their folder: one small file, which it alone writes.
 * docs/format.md has the layout. Nothing in it outlives the processes but as a hint.
 */
#ifndef RECOVERY_GROUP_POST_H
#define RECOVERY_GROUP_POST_H

#include <stdbool.h>
#include <stdint.h>

#define POST_VERSION 1

/*
 * How far a rank has got since the ranks last agreed. Void epochs break its steps into runs, of
 * which it tells the oldest that may yet hold the cut.
 */
struct progress {
    uint64_t history;
    uint32_t run; /* enum run_kind */
    uint32_t has_cut;
    uint64_t first_step, last_step; /* of that run */
    uint64_t cut_step;
};

enum run_kind {
    RUN_NONE = 0,
    RUN_GROWING = 1,
    RUN_ENDED = 2
};

/* One rank's say in one round of the agreement. */
struct vote {
    uint32_t version;
    uint32_t status; /* of what it was last asked to do */
    uint32_t rank, size;
    uint64_t nonce;
    uint64_t has_offer;
    uint64_t step, history; /* of the epoch that it offers */
    uint64_t first_step;    /* of that history; or any later step, up to `step` */
};

struct ballot {
    uint64_t echo; /* a digest of every rank's nonce, as this one has read them */
    uint64_t round;
    struct vote votes[2]; /* by the round's parity: no rank gets further ahead of another */
};

enum post_state {
    POST_MEETING = 1,
    POST_RUNNING = 2,
    POST_RUNNING_SHORT = 3 /* it started cold, because some rank had not arrived */
};

struct post {
    uint64_t checksum;
    uint32_t version;
    uint16_t state;
    uint16_t status;  /* of the opening of its store */
    uint64_t process; /* random, and the same for all that one process opens */
    uint64_t nonce;   /* random, and new at each opening */
    struct ballot ballot;
    struct ballot earlier; /* that of its last opening, which a slower rank may still need */
    struct progress progress;
};

struct postbox {
    char *folder;
    int fd;
    struct post post; /* our own, as last written */
};

/* Takes over this rank's file, and reads what its last process left there. */
int postbox_open(struct postbox *postbox, uint32_t rank);
void postbox_close(struct postbox *postbox);

int postbox_publish(struct postbox *postbox);

/* False, and all zero, if there is none that is whole. */
bool postbox_read(const struct postbox *postbox, uint32_t rank, struct post *post);

#endif
