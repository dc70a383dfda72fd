/* Which boundaries get a commit: every Nth, or as many as a share of the time pays for. */
#ifndef INTERPOSE_AUTOMATIC_PACE_H
#define INTERPOSE_AUTOMATIC_PACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct pace {
    uint64_t every; /* 0: go by the budget */
    double budget;

    _Atomic uint64_t next_at, next_wait_at;
    uint64_t boundaries, committed_at, interval_ns, spent_ns;
};

/* Any thread may ask. Looking for a boundary costs driver calls, so it waits until one is due. */
static inline bool pace_wants_boundary(const struct pace *pace, uint64_t now)
{
    return now >= pace->next_at;
}

/* True: commit at this one. The first always is, so that protection begins at once. */
static inline bool pace_count_boundary(struct pace *pace)
{
    uint64_t earlier = pace->boundaries++;
    return pace->every == 0 || earlier % pace->every == 0;
}

/* When the program will have run for long enough that this was the budget's share of the time. */
static inline uint64_t pace_paid_at(const struct pace *pace, uint64_t began_at, uint64_t ended_at)
{
    double rest = (double)(ended_at - began_at) * (1 / pace->budget - 1);
    return rest < (double)INT64_MAX ? ended_at + (uint64_t)rest : UINT64_MAX;
}

/* These two are for any thread that would wait for the device, to bring a boundary about. */
static inline bool pace_allows_waiting(const struct pace *pace, uint64_t now)
{
    return now >= pace->next_wait_at;
}

static inline void pace_count_wait(struct pace *pace, uint64_t began_at, uint64_t ended_at)
{
    pace->next_wait_at = pace_paid_at(pace, began_at, ended_at);
}

static inline void pace_count_commit(struct pace *pace, uint64_t began_at, uint64_t ended_at)
{
    pace->interval_ns = pace->committed_at ? ended_at - pace->committed_at : 0;
    pace->committed_at = ended_at;
    pace->spent_ns += ended_at - began_at;
    if (pace->every == 0)
        pace->next_at = pace_paid_at(pace, began_at, ended_at);
}

#endif
