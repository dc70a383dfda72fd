/* The variables that put a program under Concordia. They are set here, for children to inherit. */
#ifndef CKPTCTL_ENVIRONMENT_H
#define CKPTCTL_ENVIRONMENT_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/ckptctl/common/parts.h"

/* Adds to the loader's variables, and sets CONCORDIA_SIZE and CONCORDIA_EVERY unless given 0. */
int environment_prepare(uint64_t size, uint64_t every, bool softgpu);

/* Finds one of our libraries, under a path that the loader will take as it is. */
int environment_find_library(enum part part, char path[PATH_MAX]);

/* Adds one of our libraries to LD_PRELOAD. */
int environment_preload(enum part part);

/* NULL removes the variable. */
int environment_set(const char *name, const char *value);

#endif
