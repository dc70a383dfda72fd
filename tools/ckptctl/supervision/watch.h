/* Following one life of a program through the counters in its store. */
#ifndef CKPTCTL_WATCH_H
#define CKPTCTL_WATCH_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "store/inspect.h"

struct watch {
    const char *named;
    char store[PATH_MAX]; /* that, or this rank's store if it is a group's folder */
    uint64_t began_at, polled_at;
    struct store_activity before; /* as the watch began */
    bool opened;                  /* a writer has opened the store since the watch began */
    bool is_automatic, writer_alive;
    struct medium_traits medium;
    struct run_note note;
    uint64_t generation;              /* that writer's */
    uint64_t counters[COUNTER_COUNT]; /* its counters as last seen; zero until then */
    uint64_t quiet_ns; /* since the beginning, the opening, any progress or a pause */
};

void watch_begin(struct watch *watch, const char *store);

/* Looks again. A store that is missing or unreadable changes nothing. */
void watch_poll(struct watch *watch);

#endif
