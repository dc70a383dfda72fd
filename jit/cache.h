/* Code on disk, private to the user. A cache only saves time, so nothing here fails. */
#ifndef JIT_CACHE_H
#define JIT_CACHE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>

#include "base/hash.h"

struct cache {
    const char *folder;  /* within CONCORDIA_CACHE */
    const char *without; /* what the user is told, once, if nothing can be saved */
    uint64_t bytes_max;  /* beyond this, the entries that were used longest ago go */

    _Atomic int64_t until_trim; /* bytes that may be saved before the folder is measured again */
    atomic_bool has_complained;
};

/* A key that depends on `key` and on the bytes. */
struct hash128 cache_key_add(struct hash128 key, const void *bytes, size_t length);

/* Finds only an intact entry. The caller frees `bytes`, which end with a NUL beyond `length`. */
bool cache_load(const struct cache *cache, struct hash128 key, char **bytes, size_t *length);

/* The entry is the pieces, one after another. */
void cache_save(struct cache *cache, struct hash128 key, const struct iovec *pieces, size_t count);

#endif
