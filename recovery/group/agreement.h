/*
 * Finding a group's cut, and taking every rank back to it. Each decision is made from votes that
 * all ranks have, so all make the same one.
 *
 * Every agreement starts a new history, named by a random number. So two epochs with the same
 * history and step were computed together, whatever has been lost, restored or rolled back since.
 */
#ifndef RECOVERY_GROUP_AGREEMENT_H
#define RECOVERY_GROUP_AGREEMENT_H

#include "base/ranks.h"
#include "recovery/group/post.h"
#include "store/store.h"

struct agreement {
    struct ranks ranks;
    uint64_t nonce;
    int (*gather)(void *context, const struct vote *mine, struct vote *all);
    void *context;

    /* A writer with no cleaner's thread yet, or else NULL and why it could not be opened. */
    struct store *store;
    int store_status;
    const char *store_failure;
};

/* `history` is the new one. If any rank fails, all do, with the same status. */
int agreement_reach(const struct agreement *agreement, uint64_t *history);

/* Gives up every epoch of this rank's. */
int agreement_start_cold(const struct agreement *agreement);

#endif
