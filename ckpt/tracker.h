/* What scanned regions remember of their contents. Other regions pass through untouched. */
#ifndef CKPT_TRACKER_H
#define CKPT_TRACKER_H

#include "base/hash.h"
#include "ckpt/region.h"

int tracker_open(struct region *region);
void tracker_close(struct region *region);

/* Remembers a host region as it is now, and reports each granule that had changed. */
void tracker_scan_host(struct region *region,
                       void (*changed)(struct region *region, uint64_t start, uint64_t end));

/* Takes the memory as it is now for what the store holds. For the device, in the context. */
int tracker_prime(struct region *region, CUstream stream);

/* In its place, for a hashed or traced device region: takes every granule for changed. */
int tracker_forget(struct region *region, CUstream stream);

/*
 * Takes granules that the object does not hold for unchanged, as long as they have these hashes.
 * Zeros match nothing. `hashes` must last until the stream is done. All three ignore NULL.
 */
int tracker_expect(struct region *region, uint64_t first_granule, const struct hash128 *hashes,
                   size_t count, CUstream stream);

#endif
