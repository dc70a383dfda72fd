/* A drill's settings and what it has found so far. */
#ifndef CKPTCTL_DRILL_H
#define CKPTCTL_DRILL_H

#include <limits.h>

#include "tools/ckptctl/common/device.h"
#include "tools/ckptctl/drill/failure.h"
#include "tools/ckptctl/drill/plan.h"
#include "tools/ckptctl/supervision/standby.h"
#include "tools/ckptctl/supervision/watch.h"

#define DRILL_RANKS_MAX 64

struct drill_options {
    uint64_t kills, seed, every, size, stall_ns, ranks;
    unsigned kinds; /* KIND_BITs; 0: all that apply to the program */
    bool standby, softgpu, show, json;
    const char *junit, *replica;
};

struct bytes {
    char *data;
    size_t length, capacity;
};

/* One process of the program: the whole of it, or one rank. */
struct instance {
    struct life life; /* without --standby, only its process */
    struct watch watch;
    int pipes[2];                /* its standard output and error; -1 once they end */
    struct bytes output, errors; /* of the errors, only the end is kept */
    uint64_t locked_at; /* when a rank was first seen to hold its store, before it had opened it */
    uint64_t ended_at;
    bool promoted; /* it began as a standby */
    bool swept;    /* the drill ended it, as the attempt was over */
};

/* One run of the program, until it finishes or a rank fails. */
struct attempt {
    struct instance *instances; /* by rank */
    unsigned ranks, first_to_fail;
    uint64_t began_at, ended_at;
    bool fired;      /* the planned fault really happened */
    bool early;      /* but before the standbys that it was to wait for were ready */
    bool carried_on; /* after a hang, it sealed another epoch */
};

/* A fault that was delivered, and how the program came back from it. */
struct outcome {
    struct plan plan;
    uint64_t number, round; /* from 1; a fault that is not counted has number 0 */
    enum phase phase;       /* in which it landed */
    uint64_t step;          /* the latest that the dying attempt had committed, if `committed` */
    bool committed, carried_on;
    bool took_over; /* the standbys did, and sealed a step or finished */
    uint64_t died_at;
    uint64_t replica_epoch; /* the newest that it held, when the store was lost */
    bool resumed;           /* the next two are known */
    uint64_t resumed_epoch, steps_lost;
    uint64_t rolled_back;  /* epochs that the ranks gave up, in sum, when they next opened */
    uint64_t next_step_ns; /* from death until every rank has sealed again; 0: not yet */
};

struct drill {
    const struct drill_options *options;
    char **argv;
    unsigned ranks; /* 1 unless the program is a group */
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof "/store"]; /* $CONCORDIA_STORE */
    char *stores[DRILL_RANKS_MAX];         /* by rank */
    char *replica_url;
    struct replication *replication; /* NULL without --replica */
    struct instance *standbys;       /* by rank, or NULL; they outlast their writers' attempt */
    uint64_t began_at;
    int stop_signal;

    struct attempt undisturbed;
    struct device_info device; /* its name is empty if the program used none */
    struct planner planner;
    struct outcome *outcomes;
    size_t outcome_count, outcome_capacity, outcomes_printed;
    uint64_t delivered, missed, rounds, takeovers;
    uint64_t resumes, restored_bytes, restore_ns; /* instances that went on from an epoch, in sum */
    uint64_t totals[COUNTER_COUNT]; /* over every attempt, the undisturbed one included */
    struct failure failure;
};

/* Runs the program undisturbed, then in rounds until every fault is delivered or a check fails. */
void drill_perform(struct drill *drill);

static inline bool drill_is_of_group(const struct drill *drill)
{
    return drill->ranks > 1;
}

#endif
