/* Where the allocations lay, so that the next run can tell a pointer that it cannot restore. */
#ifndef INTERPOSE_REPLAY_ADDRESSES_H
#define INTERPOSE_REPLAY_ADDRESSES_H

#include "ckpt/checkpoint.h"
#include "interpose/program/contexts.h"

#define ADDRESSES_NAME "replay/addresses"
#define FIXED_ADDRESSES_HINT " (CONCORDIA_ADDRESSES=fixed can keep it in place)"

/* Adds the list to the next commit. */
int addresses_offer(struct checkpoint *checkpoint, const struct context *context);

/* Finds which allocations have moved. CONCORDIA_IDENTITY: they are not the same ones. */
int addresses_compare(struct store *store, const struct context *context);
void addresses_free(void);

/* A region's store_reader. CONCORDIA_IDENTITY: the bytes point into one that has moved. */
int addresses_inspect(void *context, uint64_t offset, const void *bytes, uint64_t length);

#endif
