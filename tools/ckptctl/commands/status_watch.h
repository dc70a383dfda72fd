/* ckptctl status --watch: a line at a time, from the writer's counters alone. */
#ifndef CKPTCTL_STATUS_WATCH_H
#define CKPTCTL_STATUS_WATCH_H

#include <stdbool.h>
#include <stdint.h>

/* A `count` of 0 goes on until it is interrupted. */
int status_watch(const char *path, uint64_t interval_ns, uint64_t count, bool as_json);

/* Commits that were accepted, and are neither sealed nor void yet. */
uint64_t commits_in_flight(const uint64_t *counters);

#endif
