/*
 * A gate is a doorbell write and a wait in the program's stream, between which the resident
 * executor has the program's memory to itself. The watchdog opens gates that the executor does not.
 *
 * Nothing here calls the driver, so the watchdog works while another thread holds the context lock.
 */
#ifndef PKERNEL_GATES_H
#define PKERNEL_GATES_H

#include <pthread.h>
#include <stdbool.h>

#include "pkernel/control.h"
#include "pkernel/parking.h"

struct gates {
    struct parking_spot *spot;
    pthread_mutex_t lock;
    uint32_t next;
    const void *owner; /* of the latest gate */
    uint64_t end;      /* the ring position after the latest gate's tasks */
    struct gate_record {
        uint32_t number;
        bool held;    /* its owner has yet to learn the outcome */
        uint64_t end; /* the ring position after its tasks */
    } records[GATES];

    pthread_t watchdog;
    pthread_cond_t wake;
    uint64_t timeout_ns;
    bool watching;
    _Atomic uint64_t trips;
};

int gates_start(struct gates *gates, struct parking_spot *spot, uint64_t timeout_ns);
void gates_stop(struct gates *gates);

/*
 * The number that the next gate will have. False: its words are still in use, or it would wait in
 * the ring behind another owner's gate, and so tie two streams that have nothing in common.
 */
bool gates_next(struct gates *gates, const void *owner, uint32_t *number);

/*
 * Call once the next gate's doorbell is in the stream. True: the executor has the tasks and will
 * serve them before it leaves. False: it will not, and the gate has been opened.
 */
bool gates_accept(struct gates *gates, const struct task *tasks, unsigned count);

/* Opens the next gate with nothing done. */
void gates_pass(struct gates *gates);

enum gate_state {
    GATE_PENDING,
    GATE_SERVED,
    GATE_CANCELLED
};

enum gate_state gates_state(struct gates *gates, uint32_t number);
/* Returns the last state. The watchdog will not see the gate again, so `cancel` it if it pends. */
enum gate_state gates_release(struct gates *gates, uint32_t number, bool cancel);

#endif
