/* XXH3, compiled once for each width of vector. The build gives each HASH_PATH its name. */
#include "base/hash.h"

#ifndef __clang_analyzer__ /* the analyser would report on xxHash's own code */
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

static uint64_t narrow(const void *bytes, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}

static struct hash128 wide(const void *bytes, size_t length, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, length, seed);
    return (struct hash128){hash.low64, hash.high64};
}

const struct hash_path HASH_PATH = {narrow, wide};
