/* A store that mirrors one context's allocations: a traced region for each, opened when met. */
#ifndef INTERPOSE_AUTOMATIC_MIRROR_H
#define INTERPOSE_AUTOMATIC_MIRROR_H

#include "ckpt/checkpoint.h"
#include "interpose/program/contexts.h"

struct mirror {
    struct checkpoint checkpoint;
    const struct context *context;
    CUstream stream;
    struct table reflections; /* by the allocation's name */
    uint64_t census;          /* how often they have been compared with the allocations */
    uint64_t refused_bytes;   /* in living allocations that could not be made regions */
};

/*
 * Starts the store at `path` afresh, and does the one-off work of compiling and allocating. Any
 * store there but an earlier mirror's is left alone, and is an error.
 */
int mirror_open(const struct context *context, const char *path, struct mirror **mirror);
void mirror_close(struct mirror *mirror);

/* In its place, in two steps: opens an earlier mirror's store as it is, and later restores it. */
int mirror_reopen(const char *path, struct mirror **mirror);
int mirror_resume(struct mirror *mirror, const struct context *context);

/* With the program still and its streams idle. The epoch is sealed on return, or has failed. */
int mirror_commit(struct mirror *mirror, uint64_t step);

#endif
