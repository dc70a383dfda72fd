/* Digests in which a device address counts as its allocation and offset. */
#ifndef INTERPOSE_REPLAY_DIGEST_H
#define INTERPOSE_REPLAY_DIGEST_H

#include <stdbool.h>

#include "base/hash.h"

/* Folds some integers into `*digest`. */
#define DIGEST(digest, ...)                                                                       \
    (*(digest) = hash64((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}), \
                        *(digest)))

struct findings {
    bool device_address, host_address;
};

/* Folds in bytes that the device will see at `address`, or at one that is aligned like it. */
struct findings digest_bytes(uint64_t *digest, const void *bytes, size_t length, uint64_t address);

/* The same, but taking no word for an address. */
void digest_literally(uint64_t *digest, const void *bytes, size_t length, uint64_t address);

/* As in struct call_answer. */
uint64_t digest_meaning(const void *bytes, size_t length);

#endif
