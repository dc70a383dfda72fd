/*
 * Bringing a draft up to its store. The draft always has the objects, holes and marks of the commit
 * that the source has reached, and its bytes too, but for the stale ranges. Those are copied, and
 * if the writer has reused some meanwhile, the source moves on and they stay stale. So nothing is
 * sealed in the draft until one pass has read them all at one commit.
 */
#ifndef STORE_REPLICA_MIRROR_H
#define STORE_REPLICA_MIRROR_H

#include "store/replica/draft.h"
#include "store/replica/source.h"

struct mirror {
    struct source *source;
    struct draft *draft;
    uint64_t budget; /* for the epochs before the newest; with 0, epochs are passed over */
    struct seal at;
    bool follows;       /* the source's reader stands at that commit */
    struct table stale; /* see stale.h */
};

/* Begins at the draft's newest commit. */
void mirror_begin(struct mirror *mirror, struct source *source, struct draft *draft,
                  uint64_t budget);
void mirror_free(struct mirror *mirror);

/* Seals in the draft what the store had sealed at the call, or more. It may be repeated. */
int mirror_catch_up(struct mirror *mirror);

/* ---- outline.c: everything but the bytes ---- */

/* After the group that the source took in last. An amendment's writes only move bytes. */
int outline_follow(struct mirror *mirror, bool is_amendment);

/* Compares all the objects. Unless `is_known`, any byte of them may differ. */
int outline_compare(struct mirror *mirror, bool is_known);

/* Makes stale what is live in packs that are mostly dead, or small and many. */
int outline_condemn_packs(struct mirror *mirror);

#endif
