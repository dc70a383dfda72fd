/*
 * The block of mapped host memory through which host and executor talk. It holds all the executor's
 * state, so one launch can leave and the next carry on. Shared by host and device.
 *
 * Every word has one writer, except a gate's `open`, where executor and host store the same value.
 */
#ifndef PKERNEL_CONTROL_H
#define PKERNEL_CONTROL_H

#include "ringbuf/ring.h"

#define EXECUTOR_THREADS 256
#define BLOCKS_PER_MULTIPROCESSOR 3 /* that must fit, which holds a thread to 80 registers */
#define OPERATOR_SLOTS 64
#define GATES 256

/* The built-in handlers. Each sits in the slot of its own number; users' operators follow. */
enum handler {
    HANDLER_CHECKPOINT,
    HANDLER_APPEND_LOG,
    HANDLER_RECOVERY,
    HANDLER_FIRST_OPERATOR
};

enum exit_cause {
    EXIT_WATCHDOG,
    EXIT_SWAPPED,
    EXIT_PARKED,
    EXIT_FOR_INLINE,
    EXIT_LIFETIME, /* the executor's own reasons start here */
    EXIT_IDLE,
    EXIT_CAUSES
};

enum executor_phase {
    PHASE_RUNNING = 1,
    PHASE_DRAINING = 2, /* serving the gates that it has accepted, and then leaving */
    PHASE_GONE = 3
};

/* Launches are numbered from 1. */
PORTABLE uint64_t executor_state(uint64_t launch, enum executor_phase phase)
{
    return launch << 2 | phase;
}

/* Gate number N uses gates[N % GATES], and each of its words is set by storing N. */
struct gate_words {
    OWN_LINE SHARED(uint32_t) doorbell; /* the program's stream has reached the gate */
    SHARED(uint32_t) open;              /* the stream may go on */
    SHARED(uint32_t) cancelled;         /* the watchdog has voided the work */
};

struct control {
    /* Written by the host. */
    OWN_LINE SHARED(uint64_t) dismissed[EXIT_LIFETIME]; /* per cause: the launch that must leave */
    SHARED(uint64_t) gates_accepted;
    SHARED(uint64_t) inline_flights; /* a step is under way, so the executor is not idle */
    SHARED(uint32_t) operators[OPERATOR_SLOTS]; /* the handler in each slot */

    /* Written by the executor. */
    OWN_LINE SHARED(uint64_t) state;
    SHARED(uint64_t) gates_retired;
    SHARED(uint64_t) exits[EXIT_CAUSES];
    SHARED(uint64_t) missed_doorbell; /* it once gave up waiting for one */

    struct gate_words gates[GATES];
    struct ring ring;
};

/*
 * Device memory that one launch uses as others would use shared memory. It takes none of that,
 * since its neighbours on the multiprocessor may want it all.
 */
struct desk {
    struct task task;
    uint32_t operators[OPERATOR_SLOTS];

    /* The leader's own. */
    uint64_t gates_retired;
    uint64_t started_at;
    uint32_t leaving; /* enum exit_cause; EXIT_CAUSES while it is not */
};

/* The resident kernel's argument. */
struct residency {
    uint64_t control; /* 0: return at once */
    uint64_t desk;
    uint64_t launch;
    uint64_t idle_ns; /* 0: leave as soon as the ring is empty */
    uint64_t lifetime_ns;
};

#endif
