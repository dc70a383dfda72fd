/*
 * All of the engine's use of Concordia. If Concordia fails, this says so once and does nothing from
 * then on, and the engine runs on unprotected. A zeroed checkpoint does nothing either. One rank of
 * several ends instead, since the others count on its store.
 */
#ifndef LLM_CHECKPOINT_H
#define LLM_CHECKPOINT_H

#include <concordia.h>

#include "model.h"

struct checkpoint {
    concordia_store *store;
    concordia_region *kv, *generated, *lengths, *tables;
    concordia_stream stream;
    concordia_ticket ticket;
    bool traces_kv; /* instead of marking its slots; set before resuming */
    bool in_group;
    uint64_t history; /* the same in all ranks, and new at each start */
};

/*
 * Opens the store and restores the model's and the scheduler's state. Returns the step restored,
 * or 0 for a cold start, in which case that state may hold anything.
 */
uint64_t checkpoint_resume(struct checkpoint *checkpoint, const char *identity,
                           const struct model *model, struct scheduler *scheduler);

/* Commits a step that is queued in the stream, and need not have run yet. */
void checkpoint_commit(struct checkpoint *checkpoint, uint64_t step,
                       const struct scheduler *scheduler, const struct batch *batch);

/* Waits for the last commit. False: it is void, and its marks are pending for the next. */
bool checkpoint_confirm(struct checkpoint *checkpoint);

/* Returns once that step would survive a crash of any rank. No later one may have been queued. */
void checkpoint_wait(struct checkpoint *checkpoint, uint64_t step);

#endif
