#include "base/hash.h"

#include <errno.h>
#include <sys/random.h>

#ifndef __clang_analyzer__ /* the analyser would report on xxHash's own code */
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "base/error.h"

#define VECTOR_BYTES_MIN 241 /* XXH3 hashes shorter inputs with scalar code */

uint64_t hash64(const void *bytes, size_t length, uint64_t seed)
{
#ifdef __x86_64__
    if (length >= VECTOR_BYTES_MIN && __builtin_cpu_supports("avx2"))
        return hash64_avx2(bytes, length, seed);
#endif
    return XXH3_64bits_withSeed(bytes, length, seed);
}

struct hash128 hash128(const void *bytes, size_t length, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, length, seed);
    return (struct hash128){hash.low64, hash.high64};
}

int random_fill(void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = getrandom((char *)bytes + done, length - done, 0);
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot get random bytes");
        done += got > 0 ? (size_t)got : 0;
    }
    return CONCORDIA_OK;
}
