/*
 * An all-gather through the posts in a group's folder, for engines that bring none.
 *
 * A post may be a dead process's, so a rank counts as present only once it echoes everybody's
 * nonces, ours among them. A rank that has cast no vote may give up and start cold, since nobody
 * can resume without that vote. One that has may not: it fails instead.
 */
#ifndef RECOVERY_GROUP_MEETING_H
#define RECOVERY_GROUP_MEETING_H

#include "base/ranks.h"
#include "recovery/group/post.h"

struct peer {
    struct post post; /* as last read */
    bool was_alive;   /* its store has been seen to have a writer during the meeting */
    bool is_member;   /* after the meeting: that process shares our history */
};

struct meeting {
    struct postbox *postbox;
    struct ranks ranks;
    struct peer *peers; /* every rank, this one too */
    uint64_t timeout_ms, deadline;
    bool has_voted;
};

/* `status` is that of opening the store. */
int meeting_begin(struct meeting *meeting, uint64_t nonce, int status);

/*
 * Waits for all ranks. CONCORDIA_NOT_FOUND: some never came, and those that did start cold, in
 * `history`.
 */
int meeting_convene(struct meeting *meeting, uint64_t *history);

/* CONCORDIA_BUSY: a rank has been replaced, so convene again. */
int meeting_gather(struct meeting *meeting, const struct vote *mine, struct vote *all);

#endif
