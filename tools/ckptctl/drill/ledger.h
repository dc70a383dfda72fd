/* What a drill's attempts add to its report: totals, and the outcome of each fault. */
#ifndef CKPTCTL_DRILL_LEDGER_H
#define CKPTCTL_DRILL_LEDGER_H

#include "tools/ckptctl/drill/drill.h"

/* Adds up its counters, and notes how it came back from the outcomes from `first_outcome` on. */
void ledger_add_attempt(struct drill *drill, const struct attempt *attempt, size_t first_outcome);

/* Starts the outcome of a fault that fired in it. */
bool ledger_add_fault(struct drill *drill, const struct plan *plan, const struct attempt *attempt,
                      bool counts);

#endif
