/*
 * Threads that share the caller's work for the length of one call into the library. None outlives
 * it, so an idle program has none, and a forked child misses none.
 */
#ifndef BASE_TEAM_H
#define BASE_TEAM_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* With the caller. As many cores copy and hash faster than a GPU's link carries. */
#define TEAM_MAX 8

/* `member` is below TEAM_MAX, and no two tasks run as the same one at once. */
typedef int team_task(void *context, unsigned member, size_t number);

/* Zeroed, a team is the caller alone. It must not move. */
struct team {
    unsigned limit; /* 0 until it first grows, which sets up the rest */
    unsigned helpers, arrived;
    pthread_t threads[TEAM_MAX - 1];
    pthread_mutex_t lock;
    pthread_cond_t begun, ended;
    bool is_dismissed;

    team_task *task;
    void *context;
    size_t next, count; /* a failure lowers `count` to its own number */
    unsigned busy;
    int status;
    char *message; /* of ERROR_MESSAGE_MAX */
};

/* Towards `size` members, as far as the caller has processors and threads will start. */
void team_grow(struct team *team, size_t size);

/* Runs tasks 0 to count - 1. It fails as the lowest that fails; later ones may have run. */
int team_run(struct team *team, size_t count, team_task *task, void *context);

void team_dismiss(struct team *team);

#endif
