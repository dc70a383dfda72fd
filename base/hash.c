#include "base/hash.h"

#include <errno.h>
#include <sys/random.h>

#include "base/error.h"

extern const struct hash_path hash_baseline, hash_avx2, hash_avx512;

const struct hash_path *hash_path(unsigned rank)
{
#ifdef __x86_64__
    /* The processors from before VBMI2 lower their clock for AVX-512, and so the program's. */
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vbmi2") && rank-- == 0)
        return &hash_avx512;
    if (__builtin_cpu_supports("avx2") && rank-- == 0)
        return &hash_avx2;
#endif
    return rank == 0 ? &hash_baseline : NULL;
}

uint64_t hash64(const void *bytes, size_t length, uint64_t seed)
{
    return hash_path(0)->hash64(bytes, length, seed);
}

struct hash128 hash128(const void *bytes, size_t length, uint64_t seed)
{
    return hash_path(0)->hash128(bytes, length, seed);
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
