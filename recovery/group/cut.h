/*
 * Following a running group's cut, so that each rank keeps its epochs from there on and no others.
 * A mistake here can cost a cold start, but never a wrong restore: the agreement looks at what the
 * stores hold.
 */
#ifndef RECOVERY_GROUP_CUT_H
#define RECOVERY_GROUP_CUT_H

#include "base/ranges.h"
#include "recovery/group/post.h"
#include "store/store.h"

struct cut {
    struct store *store;
    pthread_mutex_t lock;
    struct concordia_point point;
    uint64_t kept_epoch; /* as the program asked; UINT64_MAX is none */

    /* The steps of the epochs after `point`, committed and perhaps sealed. */
    uint64_t *steps;
    size_t first, end, capacity;
    struct ranges ended;    /* runs of steps, both ends included, each with its last epoch */
    uint64_t unbroken_from; /* the first epoch since one was void or refused */
    uint64_t unbroken_step; /* its step, once it is committed */
};

/* The store stands at the cut that the ranks have agreed on. */
void cut_begin(struct cut *cut, struct store *store, uint64_t kept_epoch);
void cut_free(struct cut *cut);

/* Before a commit, and after one that was accepted. */
int cut_admit_commit(struct cut *cut, uint64_t step);
void cut_note_commit(struct cut *cut, uint64_t step);

/* After an acknowledgement, with nothing in flight. */
void cut_note_gap(struct cut *cut);

int cut_keep(struct cut *cut, uint64_t epoch);

struct progress cut_progress(struct cut *cut);

/*
 * Moves on to the newest step that these show every rank to have. True: some rank will tell of a
 * later run next time.
 */
bool cut_advance(struct cut *cut, const struct progress *all, uint32_t count, uint32_t own_rank);

struct concordia_point cut_point(struct cut *cut);

/* Whether this rank has committed anything beyond it. */
bool cut_is_behind(struct cut *cut);

#endif
