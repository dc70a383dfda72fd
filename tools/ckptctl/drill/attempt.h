/* Running the program once, all its ranks together, with one fault. */
#ifndef CKPTCTL_DRILL_ATTEMPT_H
#define CKPTCTL_DRILL_ATTEMPT_H

#include "tools/ckptctl/drill/drill.h"

/*
 * Starts the program, or promotes the standbys that the last attempt left. Returns when nothing is
 * left of it but new standbys, which will meet `next_plan`. Either plan may be NULL. False: the
 * drill has failed.
 */
bool attempt_run(struct drill *drill, const struct plan *plan, const struct plan *next_plan,
                 struct attempt *attempt);

/* Whether every rank reached its end and exited with 0. */
bool attempt_finished(const struct attempt *attempt);

/* Over its ranks. */
uint64_t attempt_sum(const struct attempt *attempt, enum counter counter);
uint64_t attempt_least(const struct attempt *attempt, enum counter counter);
uint64_t attempt_most(const struct attempt *attempt, enum counter counter);
uint64_t attempt_output_bytes(const struct attempt *attempt);

#endif
