/* The pushers of a store, or of all our ranks in a folder. One thread calls these functions. */
#ifndef CKPTCTL_REPLICATION_CREW_H
#define CKPTCTL_REPLICATION_CREW_H

#include "base/clock.h"
#include "base/thread.h"
#include "store/replica/members.h"
#include "store/replica/push.h"

#define PUSH_INTERVAL_NS NS_PER_S
#define REPLICA_TIMEOUT_NS (30 * NS_PER_S)

struct hand;

/* The caller fills in the first part, and zeroes the rest. It must not move. */
struct crew {
    struct replica_set set;
    uint64_t interval_ns, timeout_ns;
    bool replaces;                /* until each store has been pushed once */
    bool (*is_interrupted)(void); /* ends the final push; may be NULL */
    /* After each push that brought something, on any thread but on one at a time. May be NULL. */
    void (*report)(const struct member *member, const struct push_result *result);

    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_bool stopping;
    atomic_int refusal; /* the last failure that no waiting will mend */
    pthread_t scout;
    bool is_running;
    struct hand *hands;
};

void crew_init(struct crew *crew);

/* Gives each store that appears a thread, which pushes it until it is stopped. */
int crew_start(struct crew *crew);
void crew_stop(struct crew *crew);

/* Stops, and pushes each store once, side by side, reporting or saying how each went. */
int crew_finish(struct crew *crew, uint64_t deadline);

/* Stops, and lets go of the stores: all, or those that have gone. */
void crew_dismiss(struct crew *crew, bool all);

#endif
