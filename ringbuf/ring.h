/*
 * The task ring: any number of host threads produce, without a lock, and one device thread
 * consumes.
 *
 * Producers claim positions by compare-and-swap on `tail`, which the device never touches, since
 * atomic updates do not work across PCIe. Each then publishes its own task by storing `sequence`.
 * Positions never wrap in practice, and a stale `sequence` is a whole lap out.
 */
#ifndef RINGBUF_RING_H
#define RINGBUF_RING_H

#include "base/portable.h"

#define RING_TASKS 1024
#define TASK_ARGUMENT_WORDS 6

enum task_kind {
    TASK_COMPUTE,
    TASK_CHECKPOINT,
    TASK_APPEND_LOG,
    TASK_RECOVERY
};

struct task {
    uint64_t arguments[TASK_ARGUMENT_WORDS];
    uint32_t kind;
    uint32_t slot; /* in the operator table */
};

struct ring_cell {
    struct task task;
    SHARED(uint64_t) sequence; /* its position + 1, once the task is whole */
};

static_assert(sizeof(struct ring_cell) == 64, "a task is one cache line");

struct ring {
    OWN_LINE SHARED(uint64_t) tail; /* producers: the next position to claim */
    SHARED(uint64_t) known_head;    /* producers: a recent `head`, whose line they seldom have */
    OWN_LINE SHARED(uint64_t) head; /* consumer: every task before this one has finished */
    OWN_LINE struct ring_cell cells[RING_TASKS];
};

#ifndef __CUDACC__
/* Queues `count` tasks with none between them. Returns the position after the last, or 0 if full.
 */
uint64_t ring_push(struct ring *ring, const struct task *tasks, unsigned count);

/* Whether every task before `position` has finished. If so, what they wrote is visible. */
static inline _Bool ring_passed(struct ring *ring, uint64_t position)
{
    /* Pairs with the consumer's release of `head`. */
    return atomic_load_explicit(&ring->head, memory_order_acquire) >= position;
}
#endif

#endif
