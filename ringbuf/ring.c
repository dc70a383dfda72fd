#include "ringbuf/ring.h"

uint64_t ring_push(struct ring *ring, const struct task *tasks, unsigned count)
{
    uint64_t position = atomic_load_explicit(&ring->tail, memory_order_relaxed), end;
    do {
        end = position + count;
        if (end > RING_TASKS && !ring_passed(ring, end - RING_TASKS))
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
