/* The communicators that the program holds. Any thread may call. */
#ifndef INTERPOSE_NCCL_COMMUNICATORS_H
#define INTERPOSE_NCCL_COMMUNICATORS_H

#include <stdint.h>

#include "interpose/nccl/marks.h"
#include "interpose/table/contract.h"

struct membership {
    uint64_t id;    /* the same in all ranks; 0 if it is not known */
    int rank, size; /* size is 0 until NCCL can be asked */
};

struct communicator {
    ncclComm_t handle;
    uint64_t serial; /* from 1. Unlike a handle, it is never reused. */
    struct membership member;
    struct operation latest;
    uint64_t splits;

    /* Those of its own library, which stays loaded; or NULL. */
    nccl_type_CommGetAsyncError *get_error;
    nccl_type_GetErrorString *describe_error;

    bool is_nonblocking;
    const void *caller;  /* stands for a thread that is in a call or group that uses it; or NULL */
    bool is_in_progress; /* until the program learns that its last call has ended */
    bool is_ending;      /* NCCL may free it at any moment */
    bool is_in_a_graph;
    bool program_checks_errors;

    /* The wrappers set these, and the watchdog clears them. */
    bool was_used, was_checked;

    /* The watchdog's own. */
    struct operation oldest; /* unfinished; its number is 0 if there is none */
    ncclResult_t error;
    uint64_t failed_for_ns;
};

/* Nobody calls the driver or the loader with this lock. */
void communicators_lock(void);
void communicators_unlock(void);

/* These need the lock, and return NULL if there is none. Serial 0 precedes the first. */
struct communicator *communicator_of(ncclComm_t handle);
struct communicator *communicator_numbered(uint64_t serial);
struct communicator *communicator_after(uint64_t serial);

/* The rest take the lock themselves. `code` is any function of the communicator's library. */
void communicator_add(ncclComm_t handle, struct membership member, bool is_ready, const void *code);
void communicator_remove(uint64_t serial);

/*
 * Before a call on a communicator that the program knows to be ready. Adds one whose making was not
 * seen, and returns its serial; or 0, if NCCL does not take it for a communicator.
 */
uint64_t communicator_enter(ncclComm_t handle, const void *code);

/* This thread's calls have ended with that result. */
void communicators_leave(ncclResult_t result);

/* How many there are; and the earliest of the largest, or the last that was. */
size_t communicators_describe(struct membership *largest);

/* For good, once a process has or is about to have a communicator of this size. */
void communicators_expect_peers(int size);

#endif
