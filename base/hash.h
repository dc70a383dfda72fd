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

/* What hash64 calls where the processor allows. */
uint64_t hash64_avx2(const void *bytes, size_t length, uint64_t seed);

int random_fill(void *bytes, size_t length);

#endif
