/* What scanned regions remember of their contents. Other regions pass through untouched. */
#ifndef CKPT_TRACKER_H
#define CKPT_TRACKER_H

#include "ckpt/region.h"

int tracker_open(struct region *region);
void tracker_close(struct region *region);

/* Remembers a host region as it is now, and reports each granule that had changed. */
void tracker_scan_host(struct region *region,
                       void (*changed)(struct region *region, uint64_t start, uint64_t end));

/* Takes the memory as it is now for what the store holds. For the device, in the context. */
int tracker_prime(struct region *region, CUstream stream);

/* In its place, where the next commit logs everything. Both ignore NULL. */
int tracker_skip_priming(struct region *region, CUstream stream);

#endif
