/* What an address points to, in terms that are the same in every run. Any thread may call. */
#ifndef INTERPOSE_MEMORY_REFERENTS_H
#define INTERPOSE_MEMORY_REFERENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "interpose/memory/spans.h"

struct referent {
    enum {
        REFERENT_UNKNOWN,
        REFERENT_ALLOCATION, /* one that can be logged; the address may be just past its end */
        REFERENT_RESERVED,   /* with nothing mapped there, so it has no reach */
        REFERENT_UNLOGGED,
        REFERENT_PINNED
    } kind;
    uint64_t id, offset; /* in an allocation or a reservation */
    uint64_t reach;      /* the bytes from the address to the end of what it points to */
    void *host;          /* of pinned memory, which the device may know by another address */
};

struct referent referent_of(uint64_t address);

/* Nothing outside these has a referent, so that data can be searched for addresses with no lock. */
struct referent_bounds {
    struct span device, pinned;
};

struct referent_bounds referent_bounds(void);

static inline bool may_have_referent(const struct referent_bounds *bounds, uint64_t word)
{
    return (word - bounds->device.start < bounds->device.end - bounds->device.start) |
           (word - bounds->pinned.start < bounds->pinned.end - bounds->pinned.start);
}

/* ---- For the table ---- */

void host_memory_pinned(void *host, uint64_t bytes);

/* Before the call, after which another thread may be given the same address. */
void host_memory_will_be_unpinned(void *host);

#endif
