/* A drill's settings and what it has found so far. */
#ifndef CKPTCTL_DRILL_H
#define CKPTCTL_DRILL_H

#include "base/error.h"
#include "tools/ckptctl/device.h"
#include "tools/ckptctl/drill/plan.h"
#include "tools/ckptctl/supervision/process.h"
#include "tools/ckptctl/supervision/watch.h"

struct drill_options {
    uint64_t kills, seed, every, size, stall_ns;
    unsigned kinds; /* KIND_BITs; 0: all that apply to the program */
    bool softgpu, show, json;
    const char *junit;
};

struct bytes {
    char *data;
    size_t length, capacity;
};

/* One life of the program. */
struct attempt {
    struct process process;
    struct watch watch;
    struct bytes output, errors; /* of the errors, only the end is kept */
    uint64_t ended_at;
    bool fired;      /* the planned fault really happened */
    bool carried_on; /* after a hang, it sealed another epoch */
};

/* A fault that was delivered, and how the program came back from it. */
struct outcome {
    struct plan plan;
    uint64_t number, round; /* from 1; a preparatory kill has number 0 */
    enum phase phase;       /* in which it landed */
    uint64_t step;          /* the latest that the dying attempt had committed, if `committed` */
    bool committed, carried_on;
    uint64_t died_at;
    bool resumed; /* the next two are known */
    uint64_t resumed_epoch, steps_lost;
    uint64_t next_step_ns; /* from death to the next seal; 0: there has been none */
};

struct failure {
    const char *cause; /* one of those in docs/operations.md; NULL while all is well */
    char message[ERROR_MESSAGE_MAX];
    char *detail; /* lines of plain text, or NULL */
};

struct drill {
    const struct drill_options *options;
    char **argv;
    const char *store;
    uint64_t began_at;
    int stop_signal;

    struct attempt undisturbed;
    struct device device; /* its name is empty if the program used none */
    struct planner planner;
    struct outcome *outcomes;
    size_t outcome_count, outcome_capacity, outcomes_printed;
    uint64_t delivered, missed, rounds;
    uint64_t resumes, restored_bytes, restore_ns; /* attempts that went on from an epoch, in sum */
    uint64_t totals[COUNTER_COUNT]; /* over every attempt, the undisturbed one included */
    struct failure failure;
};

/* Runs the program undisturbed, then in rounds until every fault is delivered or a check fails. */
void drill_perform(struct drill *drill);

/* Records why the drill fails, unless it has failed already. Returns false. */
bool drill_fail(struct drill *drill, const char *cause, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same for a status that is not about the program. True if it is CONCORDIA_OK. */
bool drill_check(struct drill *drill, int status);

#endif
