/* Reading the JSON report of a drill. It lasts until the next one is read. */
#ifndef TESTS_CKPTCTL_DRILLS_H
#define TESTS_CKPTCTL_DRILLS_H

#include "tests/ckptctl/harness.h"

json_t *passing(const struct result *result);

/* It must have that cause, and `message` in its own. */
json_t *failing(const struct result *result, const char *cause, const char *message);

/* How many counted faults have this text in that field. */
int faults_with(json_t *report, const char *key, const char *value);

json_int_t sum_over_faults(json_t *report, const char *key);

#endif
