/* XXH3, and random bytes for its keys. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

struct hash128 {
    uint64_t low, high;
};

uint64_t hash64(const void *bytes, size_t length, uint64_t seed);
struct hash128 hash128(const void *bytes, size_t length, uint64_t seed);

/* The same two, for one width of vector. */
struct hash_path {
    uint64_t (*hash64)(const void *bytes, size_t length, uint64_t seed);
    struct hash128 (*hash128)(const void *bytes, size_t length, uint64_t seed);
};

/* Those that suit this processor, fastest first, and then NULL. */
const struct hash_path *hash_path(unsigned rank);

int random_fill(void *bytes, size_t length);

#endif
