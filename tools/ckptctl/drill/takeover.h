/* The standbys of an attempt, one for each rank, from their start until the next attempt is theirs.
 */
#ifndef CKPTCTL_DRILL_TAKEOVER_H
#define CKPTCTL_DRILL_TAKEOVER_H

#include "tools/ckptctl/drill/drill.h"

struct takeover {
    struct drill *drill;
    const struct attempt *attempt; /* the writers' */
    const struct plan *plan;
    const struct plan *next_plan; /* what the standbys will meet as writers; or NULL */
    bool holds_writers, has_replaced;
    bool is_ready; /* the fault may strike */
};

/* Starts the standbys, in drill->standbys, and brings them to where the plan wants them. */
void takeover_prepare(struct takeover *takeover);

/* Lets the writers go on, if they were waiting for that. */
void takeover_release_writers(struct takeover *takeover);

/* Makes them the instances of `attempt`, and the writers. Their predecessors must be gone. */
void takeover_promote(struct drill *drill, struct attempt *attempt);

/* Ends them, if there are any. */
void takeover_cancel(struct drill *drill);

#endif
