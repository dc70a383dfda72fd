/* What a store learns from the hooks, which lie above this folder and so introduce themselves. */
#ifndef CKPT_WITNESS_H
#define CKPT_WITNESS_H

#include <cuda.h>
#include <stdbool.h>

#include "base/ranges.h"
#include "store/counters.h"

struct checkpoint;

/* The writes since the last commit that are not in the card table. */
struct sightings {
    uint64_t cards;                   /* the table's address, or 0 if this store cannot have it */
    struct ranges written;            /* addresses */
    char opaque[OPAQUE_REASON_BYTES]; /* what may have written anywhere; empty if nothing did */
};

struct witness {
    /* Around the life of every writer. The first is only for those that the program opens. */
    void (*store_will_open)(void);
    void (*store_opened)(struct checkpoint *checkpoint);
    void (*store_will_close)(struct checkpoint *checkpoint);

    /* In the context: has kernels mark their writes for this store, if no other store has them. */
    void (*claim)(const struct checkpoint *checkpoint);
    void (*release)(const struct checkpoint *checkpoint);

    /* Replaces `sightings` with what has been seen since the last call. */
    void (*take)(const struct checkpoint *checkpoint, struct sightings *sightings);

    /* Whether every write to this memory of the current context would be seen. */
    bool (*covers)(CUdeviceptr address, uint64_t bytes);

    /* For the runtime's own writes, which pass no hook. */
    void (*wrote)(CUdeviceptr address, uint64_t bytes);
    void (*give_up)(const char *why);
};

/* NULL without the preload library. */
extern const struct witness *_Atomic witness;

#endif
