/* The keyed hash of pkernel/device/scan.cuh, on the host. Every executor has the same key. */
#ifndef PKERNEL_GRANULE_HASH_H
#define PKERNEL_GRANULE_HASH_H

#include "base/hash.h"

/* GRANULE_MAX random bytes, drawn at the first call. */
int granule_hash_key(const void **key);

/* Once that has succeeded. */
struct hash128 granule_hash(const void *bytes, size_t length);

#endif
