/*
 * An allocation's baseline is what a replay leaves in it: zeros, overwritten by the uploads. The
 * hooks keep its hash for each granule, and a commit logs only the granules that turn out to
 * differ. So a wrong guess about what kernels have written can cost room, but never a byte.
 */
#ifndef INTERPOSE_MEMORY_BASELINE_H
#define INTERPOSE_MEMORY_BASELINE_H

#include <cuda.h>

#include "base/hash.h"
#include "base/ranges.h"
#include "interpose/program/contexts.h"
#include "pkernel/cards.h"

#define BASELINE_GRANULE CARD_BYTES

/* These two are for memory that the program has not been given yet, and wait for the device. */
int baseline_fill_with_zeros(struct context *context, CUdeviceptr address, uint64_t bytes);
void baseline_read(struct context *context, CUdeviceptr address, uint64_t bytes);

/* Within one allocation. NULL `bytes` are unknown ones, so that their granules will be logged. */
int baseline_upload(CUdeviceptr address, const void *bytes, uint64_t length);

/* What has become of one allocation's baseline since the last time. Zeroed, it is nothing. */
struct baseline_changes {
    struct ranges granules;
    struct hash128 *hashes; /* by granule; zeros where the baseline is not known */
    uint64_t uploaded_bytes;
};

/* Free the changes whatever the outcome. After a failure, commits may leave out too much. */
int baseline_take(CUdeviceptr address, struct baseline_changes *changes);
void baseline_changes_free(struct baseline_changes *changes);

/* For blocks.c, with the lock. */
struct baseline;
void baseline_free(struct baseline *baseline);

#endif
