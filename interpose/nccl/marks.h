/*
 * How far the device has got with NCCL's operations. A mark is a word of host memory that a stream
 * writes just before some operations and just after them. The stream waits for nothing, and the
 * word can be read while another thread is stuck inside the driver. Any thread may call.
 */
#ifndef INTERPOSE_NCCL_MARKS_H
#define INTERPOSE_NCCL_MARKS_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* What an operation's standing still says about its peers. */
enum waits {
    WAITS_FOR_ALL,  /* every rank needs every other, so they come together */
    WAITS_FOR_SOME, /* a rank may be waiting for a leader, or for a reader */
    WAITS_FOR_WORK  /* a receive, which may be all that an idle server does */
};

struct operation {
    uint64_t communicator; /* its serial; 0 once the program has given up on it */
    uint64_t number;       /* within the communicator, from 1 */
    const char *function;
    enum waits waits;
};

struct mark {
    /* Its thread's alone, until it is closed. */
    struct mark *next_open;
    CUstream stream;
    CUdeviceptr address;
    uint64_t count; /* of operations that NCCL has accepted */
    uint64_t communicator;
    enum waits waits;

    /* With the marks' lock. */
    enum mark_state {
        MARK_OPEN, /* NCCL has yet to queue the operations */
        MARK_CLOSED,
        MARK_ABANDONED /* only the first write will come */
    } state;
    struct operation first;
    uint64_t ordinal;
    bool was_awaited;
    uint64_t still_ns; /* the watchdog's */
};

/* Gets the memory, which may wait for every kernel. So it comes ahead of the first operation. */
void marks_prepare(void);

/* Queues the first write. NULL: there is no mark to be had, or the stream `is_captured`. */
struct mark *mark_open(CUstream stream, struct operation first, bool *is_captured);

/* To MARK_CLOSED, which queues the second write, or to MARK_ABANDONED. */
void mark_end(struct mark *mark, enum mark_state state);

/* Operations that NCCL has accepted. Those with no mark count as completed with the next mark. */
void marks_count_started(uint64_t count, bool have_mark);
void marks_count(uint64_t *started, uint64_t *completed);

/* The communicator's unfinished operations will be cut short: they are not timed or completed. */
void marks_disown(uint64_t communicator);

/* With the marks' lock, visits each closed one that is unfinished. */
void marks_visit(void (*visit)(struct mark *mark, bool is_reached, void *argument), void *argument);

/* Whether the device may be waiting for a peer for as long as the peer likes. */
bool marks_may_idle(void);

/* Waits for the operations that are queued. False: one has outlasted this wait or an earlier one.
 */
bool marks_await(uint64_t deadline);

#endif
