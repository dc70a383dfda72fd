/*
 * The table behind allocations.h, for this folder alone. Hold its lock for every call here, and
 * call neither the driver nor trace.h with it held.
 */
#ifndef INTERPOSE_MEMORY_BLOCKS_H
#define INTERPOSE_MEMORY_BLOCKS_H

#include <sys/queue.h>

#include "interpose/memory/spans.h"
#include "interpose/program/contexts.h"

enum kind {
    /* Memory that can be logged. */
    KIND_OF_CONTEXT,
    KIND_OF_DEVICE, /* pools and mappings outlive contexts; `context` is the one that logs it */
    KIND_VARIABLE,
    LOGGED_KINDS,

    /* Memory that cannot. */
    KIND_HOMELESS = LOGGED_KINDS, /* of a device that has no context */
    KIND_INACCESSIBLE,
    KIND_MANAGED,
    KIND_MANAGED_VARIABLE,
    KIND_MANAGED_POOL,
    KIND_HOST_POOL,
    KIND_HOST_MAPPING,
    KIND_IPC,
    KIND_IMPORTED_POOL,
    KIND_IMPORTED_MAPPING,
    KIND_EXTERNAL,
    KIND_OF_GRAPH,
    KIND_UNRECORDED, /* only counted */

    /* These are known by a handle, not by an address. */
    KIND_ARRAY,
    KIND_UNMAPPED,
    KIND_BACKING, /* what cuMemCreate made, unless it has lost its last mapping */
    KINDS
};

struct block {
    struct span span;
    TAILQ_ENTRY(block) link;
    enum kind kind;
    uint64_t bytes;
    struct context *context; /* that it ends with, or NULL */
    CUdevice device;
    uint64_t serial;           /* grows with every block added */
    uint64_t ordinal;          /* in its name: its own, or a variable's module's */
    uint64_t id;               /* stands for its name, and for a variable's code */
    unsigned references;       /* to a backing or an import */
    uint64_t backing;          /* a mapping's handle, if this process made it */
    uint64_t mapped_bytes;     /* of a backing */
    char *variable;            /* its name, which the block owns */
    struct baseline *baseline; /* owned too; NULL while nothing is known of its contents */
};

TAILQ_HEAD(block_list, block);

struct shelf {
    struct block_list blocks;
    uint64_t count, bytes;
};

/* All the addresses that some ranges have ever covered. Reading it needs no lock. */
struct hull {
    _Atomic uint64_t start, end;
};

static inline void hull_widen(struct hull *hull, struct span span)
{
    if (!hull->end || span.start < hull->start)
        hull->start = span.start;
    if (span.end > hull->end)
        hull->end = span.end;
}

extern struct blocks {
    struct spans addresses, arrays, backings;
    struct hull hull;
    struct shelf shelves[KINDS];
    uint64_t serial, ordinal;
} blocks;

/* What this thread has changed since allocations_take_news. */
extern _Thread_local struct block_news {
    uint64_t digest;
    enum kind unlogged; /* 0, or a kind that was made and that no commit will ever hold */
} block_news;

void blocks_lock(void);
void blocks_unlock(void);

/*
 * Adds a copy of `model`, in place of whatever it overlaps, and numbers it. `key` is its address or
 * handle. NULL: it is empty, or is counted as unrecorded.
 */
struct block *block_add(uint64_t key, const struct block *model);
void block_remove(struct block *block);
void block_set_kind(struct block *block, enum kind kind);
void blocks_count_unrecorded(uint64_t bytes);

/* Gives a device's memory to `preferred` if that is on the device, or else to any that is. */
void block_find_home(struct block *block, struct context *preferred);

/* Returns a block for just `part` of a mapping. If that cuts it, every piece has a new ordinal. */
struct block *block_carve(struct block *block, struct span part);

struct block *block_at(const struct spans *tree, uint64_t key);

/* The living context on `device` that comes after `after`, or the first if that is NULL. */
struct context *context_on(CUdevice device, const struct context *after);

/* Call this one without the lock: block_add, for new memory, which counts as written. */
void blocks_record(uint64_t key, struct block model);

#endif
