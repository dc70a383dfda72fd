/* Running the program once, and delivering one fault to it. */
#ifndef CKPTCTL_DRILL_ATTEMPT_H
#define CKPTCTL_DRILL_ATTEMPT_H

#include "tools/ckptctl/drill/drill.h"

/* Returns when nothing of the program is left. `plan` may be NULL. False: the drill has failed. */
bool attempt_run(struct drill *drill, const struct plan *plan, struct attempt *attempt);

/* The phase that it is in, or died in. */
enum phase attempt_phase(const struct drill *drill, const struct attempt *attempt);

/* Whether it reached its end and exited with 0. */
bool attempt_finished(const struct attempt *attempt);

void attempt_free(struct attempt *attempt);

#endif
