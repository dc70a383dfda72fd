#include "interpose/hooks/seen.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "base/hash.h"

#define BUCKETS 4096
#define SLOTS 8 /* a cache line */

/* A key is the hash, a bit that keeps it from being 0, and the low bits of its generation. */
#define GENERATION_MASK UINT64_C(0xff)
#define PRESENT UINT64_C(0x100)

static alignas(64) _Atomic uint64_t buckets[BUCKETS][SLOTS];
static _Atomic uint64_t generation;

static _Atomic uint64_t *bucket_of(uint64_t key)
{
    return buckets[(key >> 32) % BUCKETS];
}

uint64_t seen_key(const void *use, size_t length)
{
    uint64_t now = generation;
    return (hash64(use, length, now) & ~GENERATION_MASK) | PRESENT | (now & GENERATION_MASK);
}

bool seen_contains(uint64_t key)
{
    _Atomic uint64_t *bucket = bucket_of(key);
    for (unsigned i = 0; i < SLOTS; i++)
        if (bucket[i] == key)
            return true;
    return false;
}

void seen_add(uint64_t key)
{
    static atomic_uint evictions;
    _Atomic uint64_t *bucket = bucket_of(key);
    if (seen_contains(key))
        return;
    for (unsigned i = 0; i < SLOTS; i++) {
        uint64_t old = bucket[i];
        bool vacant = old == 0 || ((old ^ key) & GENERATION_MASK) != 0;
        if (vacant && atomic_compare_exchange_strong(&bucket[i], &old, key))
            return;
    }
    bucket[evictions++ % SLOTS] = key;
}

void seen_remove(uint64_t key)
{
    /* Threads that raced may each have added it. */
    _Atomic uint64_t *bucket = bucket_of(key);
    for (unsigned i = 0; i < SLOTS; i++) {
        uint64_t expected = key;
        atomic_compare_exchange_strong(&bucket[i], &expected, 0);
    }
}

void seen_remove_all(void)
{
    generation++;
}

uint64_t seen_generation(void)
{
    return generation + 1;
}
