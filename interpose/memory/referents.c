#include "interpose/memory/referents.h"

#include "base/driver.h"
#include "base/util.h"
#include "interpose/memory/blocks.h"
#include "interpose/memory/reservations.h"

/* Pinned memory under one of its two addresses. */
struct pin {
    struct span span;
    char *host;
    struct pin *twin;
};

static struct spans pins; /* under the blocks' lock */
static struct hull pinned_hull;

static void unpin(struct pin *pin)
{
    if (pin->twin) {
        spans_remove(&pins, &pin->twin->span);
        free(pin->twin);
    }
    spans_remove(&pins, &pin->span);
    free(pin);
}

static struct pin *add_pin(uint64_t address, uint64_t bytes, void *host)
{
    struct pin *pin = malloc(sizeof *pin);
    if (pin)
        *pin = (struct pin){.span = span_of(address, bytes), .host = host};
    if (!pin || !spans_add(&pins, &pin->span)) {
        free(pin);
        blocks_count_unrecorded(bytes);
        return NULL;
    }
    hull_widen(&pinned_hull, pin->span);
    return pin;
}

void host_memory_pinned(void *host, uint64_t bytes)
{
    CUdeviceptr alias;
    if (!host || bytes == 0)
        return;
    if (cu.MemHostGetDevicePointer(&alias, host, 0) != CUDA_SUCCESS)
        alias = (uintptr_t)host;
    blocks_lock();
    /* A context that ends takes its pinned memory along, with no call. */
    for (struct pin *stale; (stale = spans_find(&pins, span_of((uintptr_t)host, bytes))) ||
                            (stale = spans_find(&pins, span_of(alias, bytes)));)
        unpin(stale);
    struct pin *pin = add_pin((uintptr_t)host, bytes, host);
    if (pin && alias != (uintptr_t)host && (pin->twin = add_pin(alias, bytes, host)))
        pin->twin->twin = pin;
    blocks_unlock();
}

void host_memory_will_be_unpinned(void *host)
{
    blocks_lock();
    struct pin *pin = spans_find(&pins, span_of((uintptr_t)host, 1));
    if (pin && pin->host == host)
        unpin(pin);
    blocks_unlock();
}

static struct referent within_block(const struct block *block, uint64_t address)
{
    return (struct referent){.kind = block->kind < LOGGED_KINDS ? REFERENT_ALLOCATION
                                                                : REFERENT_UNLOGGED,
                             .id = block->id,
                             .offset = address - block->span.start,
                             .reach = block->span.end - address};
}

static struct referent within_reservation(uint64_t address)
{
    const struct reservation *reserved = reservation_at(address);
    if (!reserved && !(reserved = reservation_at(address - 1)))
        return (struct referent){0};
    return (struct referent){
        .kind = REFERENT_RESERVED, .id = reserved->id, .offset = address - reserved->span.start};
}

struct referent referent_of(uint64_t address)
{
    struct referent referent;
    blocks_lock();
    const struct block *block = block_at(&blocks.addresses, address);
    const struct pin *pin = block ? NULL : spans_find(&pins, span_of(address, 1));
    if (pin)
        referent = (struct referent){.kind = REFERENT_PINNED,
                                     .reach = pin->span.end - address,
                                     .host = pin->host + (address - pin->span.start)};
    else if (block || (block = block_at(&blocks.addresses, address - 1)))
        referent = within_block(block, address);
    else
        referent = within_reservation(address);
    blocks_unlock();
    return referent;
}

static struct span read_hull(const struct hull *hull)
{
    uint64_t end = hull->end, start = hull->start;
    return end ? (struct span){start, add_saturating(end, 1)} : (struct span){0};
}

struct referent_bounds referent_bounds(void)
{
    return (struct referent_bounds){read_hull(&blocks.hull), read_hull(&pinned_hull)};
}
