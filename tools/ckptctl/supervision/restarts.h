/* Running a program for as many lives as it takes, and is allowed. */
#ifndef CKPTCTL_RESTARTS_H
#define CKPTCTL_RESTARTS_H

#include "tools/ckptctl/replication/replication.h"
#include "tools/ckptctl/supervision/crash_loop.h"
#include "tools/ckptctl/supervision/succession.h"

struct restart_policy {
    uint64_t restarts;
    uint64_t stall_ns;  /* 0: never */
    bool hides_failure; /* it exits with 0 when it has failed */
    bool standby;
    uint64_t heartbeat_ns; /* 0: the default */
    const char *standby_gpus;
};

/* Set the first four, and zero the rest. */
struct run {
    char **argv;
    char *store;
    struct restart_policy policy;
    struct replication *replication; /* or NULL */

    struct life life; /* with a board only where there may be a standby */
    struct succession succession;
    struct watch watch;
    struct crash_loop loop;
    int stop_signal; /* the user's */
    bool stalled;    /* in its last life */
};

/* Fails only if the program cannot be started, as process_start does. */
int run_with_restarts(struct run *run);

/* That of its last life. */
int run_exit_code(const struct run *run);

#endif
