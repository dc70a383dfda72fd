/* Ranges of cuMemAddressReserve, into which a pointer can lead before anything is mapped there. */
#ifndef INTERPOSE_MEMORY_RESERVATIONS_H
#define INTERPOSE_MEMORY_RESERVATIONS_H

#include <stddef.h>

#include "interpose/memory/spans.h"

struct reservation {
    struct span span;
    uint64_t id; /* as in interpose/memory/referents.h */
};

/* A copy of the list, for the caller to free. */
int reservations_list(struct reservation **list, size_t *count);

/* With the blocks' lock. NULL: there is none. */
const struct reservation *reservation_at(uint64_t address);

/* ---- For the table ---- */

void reservation_made(uint64_t address, uint64_t bytes);

/* Before the call, after which another thread may be given the same address. */
void reservation_will_end(uint64_t address, uint64_t bytes);

#endif
