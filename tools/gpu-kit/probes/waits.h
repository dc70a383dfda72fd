/* The trials of the waits probe. Each list ends with a NULL name. */
#ifndef PROBES_WAITS_H
#define PROBES_WAITS_H

#include "tools/gpu-kit/probes/spinner.h"

#define TRIAL_BYTES (4 * MIB) /* too large to be carved from a block that the driver keeps */

extern const struct trial memory_trials[], code_trials[];

#endif
