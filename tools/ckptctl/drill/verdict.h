/* What makes a drill fail. Each check returns false once it has. */
#ifndef CKPTCTL_DRILL_VERDICT_H
#define CKPTCTL_DRILL_VERDICT_H

#include "tools/ckptctl/drill/drill.h"

/* The newest epoch that a round's attempts have reported sealed. */
struct sealed_mark {
    uint64_t epoch, step, generation;
    uint64_t launches; /* that an unmodified program had made by then, at least */
};

/* It must succeed, print something and seal something. */
bool verdict_on_undisturbed(struct drill *drill);

/* Whether it got far enough for its counters to show where it took up the work. */
bool attempt_took_up_work(const struct attempt *attempt);

/* It must go on from `mark`, die of nothing but its fault, and if it finishes, print the same. */
bool verdict_on_attempt(struct drill *drill, const struct attempt *attempt,
                        const struct sealed_mark *mark);

/* Adds the end of its standard error to a failure that has no detail yet. */
void verdict_quote_errors(struct drill *drill, const struct attempt *attempt);

#endif
