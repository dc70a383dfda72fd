#include "ringbuf/ring.h"

/* Whether the cells before `end` are free. A stale `known_head` costs only another look. */
static _Bool has_room(struct ring *ring, uint64_t end)
{
    /* Pairs with the release below, which hands on what the consumer released with `head`. */
    if (end <= atomic_load_explicit(&ring->known_head, memory_order_acquire) + RING_TASKS)
        return 1;
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire);
    atomic_store_explicit(&ring->known_head, head, memory_order_release);
    return end <= head + RING_TASKS;
}

uint64_t ring_push(struct ring *ring, const struct task *tasks, unsigned count)
{
    uint64_t position = atomic_load_explicit(&ring->tail, memory_order_relaxed), end;
    do {
        end = position + count;
        if (!has_room(ring, end))
            return 0;
    } while (!atomic_compare_exchange_weak(&ring->tail, &position, end));

    for (; position < end; position++) {
        struct ring_cell *cell = &ring->cells[position % RING_TASKS];
        cell->task = *tasks++;
        /* Pairs with the consumer's acquire of `sequence`. */
        atomic_store_explicit(&cell->sequence, position + 1, memory_order_release);
    }
    return end;
}
