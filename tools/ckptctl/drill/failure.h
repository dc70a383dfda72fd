/* Recording why a drill fails, and the evidence that its report quotes. The first reason stands. */
#ifndef CKPTCTL_DRILL_FAILURE_H
#define CKPTCTL_DRILL_FAILURE_H

#include <stdbool.h>

#include "base/error.h"

struct bytes;
struct drill;

struct failure {
    const char *cause; /* one of those in docs/drills.md; NULL while all is well */
    char message[ERROR_MESSAGE_MAX];
    char *detail; /* lines of plain text, or NULL */
    bool has_rank;
    unsigned rank;
};

/* Returns false. */
bool drill_fail(struct drill *drill, const char *cause, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same for a status that is not about the program. True if it is CONCORDIA_OK. */
bool drill_check(struct drill *drill, int status);

/* Names the rank that the failure is about, in a group. Returns false. */
bool drill_blame(struct drill *drill, unsigned rank);

/* Waits as supervisor_wait does. False: the drill has been interrupted, or had failed before. */
bool drill_wait(struct drill *drill, const int *fds, uint64_t timeout_ns);

/* These give the failure its detail, unless it has one. */
void failure_quote_errors(struct drill *drill, const struct bytes *errors);
void failure_quote_difference(struct drill *drill, const struct bytes *expected,
                              const struct bytes *actual, size_t offset);

#endif
