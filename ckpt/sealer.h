/* The thread that seals epochs in the order of their tickets, and what became of each ticket. */
#ifndef CKPT_SEALER_H
#define CKPT_SEALER_H

#include "base/error.h"
#include "ckpt/epoch.h"

struct sealer {
    struct store *store;
    const struct settings *settings;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    struct epoch *first, *last;
    uint64_t staged_bytes; /* of the epochs that are not resolved */
    bool running;
    bool busy;          /* a thread, ours or a waiting one, is sealing */
    uint64_t doze_ns;   /* after which ours looks at the queue unasked; 0 is never */
    uint64_t flight_ns; /* for which it waited for the last flight */
    bool hurried;       /* somebody has begun to wait, so the flight has probably just finished */

    uint64_t submitted, resolved; /* tickets */
    _Atomic uint64_t sealed;      /* the last ticket that was */
    struct ranges void_tickets;

    /* From a void or refused epoch until it is acknowledged. */
    atomic_bool failed;
    bool voiding; /* epochs already queued share the fate of a void one, but not of a refused one */
    char reason[ERROR_MESSAGE_MAX];
    uint32_t mentioned; /* a bit for each status that the user has been told of */
};

int sealer_start(struct sealer *sealer, struct store *store, const struct settings *settings);

/* Waits for the epochs in flight. */
void sealer_stop(struct sealer *sealer);

/* Takes over a heap-allocated epoch, whose ticket is `submitted` + 1. */
void sealer_submit(struct sealer *sealer, struct epoch *epoch);

int sealer_wait(struct sealer *sealer, uint64_t ticket, uint64_t deadline);

/* Waits until every ticket is sealed or void. */
void sealer_drain(struct sealer *sealer);
bool sealer_is_idle(struct sealer *sealer);

/* Records that an epoch was refused, for the reason in this thread's message. Returns `status`. */
int sealer_refuse(struct sealer *sealer, int status);

/* CONCORDIA_VOID while a failure awaits its acknowledgement. */
int sealer_check(struct sealer *sealer);

/* CONCORDIA_BUSY if a disk has fallen too far behind. */
int sealer_check_backlog(struct sealer *sealer);

/* After a drain. */
int sealer_acknowledge(struct sealer *sealer);

#endif
