/* What makes a drill fail. Each check returns false once it has. */
#ifndef CKPTCTL_DRILL_VERDICT_H
#define CKPTCTL_DRILL_VERDICT_H

#include "tools/ckptctl/drill/resumption.h"

/* It must succeed, print something and seal something. */
bool verdict_on_undisturbed(struct drill *drill);

/* It must go on from `mark`, die of nothing but its fault, and if it finishes, print the same. */
bool verdict_on_attempt(struct drill *drill, const struct attempt *attempt,
                        const struct sealed_mark *mark);

/* Adds the end of its standard error to a failure that has no detail yet. */
void verdict_quote_errors(struct drill *drill, const struct attempt *attempt);

#endif
