/* How the hooks treat this program. */
#ifndef INTERPOSE_PROGRAM_MODE_H
#define INTERPOSE_PROGRAM_MODE_H

#include <stdatomic.h>

#include "base/settings.h"

/* Reads the settings, before any call is hooked. A repeat gives the same result and message. */
int hook_settings_read(void);

/* With a bad value, tracing is off. Of the strings, only `store` outlasts the environment's. */
const struct settings *hook_settings(void);

/* Whether automatic mode is logging allocations, or may yet. Only it sets this. */
extern atomic_bool automatic_is_on;

#endif
