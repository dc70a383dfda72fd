#include "interpose/memory/reservations.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "interpose/memory/blocks.h"

/* Allocations count from 1, and keep their numbers whatever is reserved. */
#define FIRST_ID (UINT64_C(1) << 62)

/* Under the blocks' lock. */
static struct spans reservations;
static size_t living;
static uint64_t next_id = FIRST_ID;

static void report_change(const struct reservation *reservation, bool arrives)
{
    uint64_t facts[] = {reservation->id, reservation->span.end - reservation->span.start, arrives};
    block_news.digest += hash64(facts, sizeof facts, 0);
}

void reservation_made(uint64_t address, uint64_t bytes)
{
    struct reservation *reservation = malloc(sizeof *reservation);
    blocks_lock();
    if (reservation)
        *reservation = (struct reservation){span_of(address, bytes), next_id++};
    if (reservation && spans_add(&reservations, &reservation->span)) {
        living++;
        hull_widen(&blocks.hull, reservation->span);
        report_change(reservation, true);
    } else {
        blocks_count_unrecorded(bytes);
        free(reservation);
    }
    blocks_unlock();
}

/* The driver frees only a whole range, and none that is still mapped. */
void reservation_will_end(uint64_t address, uint64_t bytes)
{
    struct span span = span_of(address, bytes);
    blocks_lock();
    struct reservation *reservation = spans_find(&reservations, span_of(address, 1));
    if (reservation && reservation->span.start == span.start && reservation->span.end == span.end &&
        !spans_find(&blocks.addresses, span)) {
        report_change(reservation, false);
        spans_remove(&reservations, &reservation->span);
        free(reservation);
        living--;
    }
    blocks_unlock();
}

const struct reservation *reservation_at(uint64_t address)
{
    return spans_find(&reservations, span_of(address, 1));
}

int reservations_list(struct reservation **list, size_t *count)
{
    blocks_lock();
    *list = calloc(living + 1, sizeof **list);
    *count = *list ? living : 0;
    struct span rest = {0, UINT64_MAX};
    for (size_t i = 0; i < *count; i++) {
        (*list)[i] = *(const struct reservation *)spans_find_first(&reservations, rest);
        rest.start = (*list)[i].span.end;
    }
    blocks_unlock();
    return *list ? CONCORDIA_OK : fail_memory();
}
