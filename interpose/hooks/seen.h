/*
 * Which uses of the driver's handles have happened before. Lock-free, and of a fixed size: when it
 * is crowded it forgets, which costs one more park.
 */
#ifndef INTERPOSE_HOOKS_SEEN_H
#define INTERPOSE_HOOKS_SEEN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A fingerprint of `length` bytes, never 0. It lapses at the next seen_remove_all. */
uint64_t seen_key(const void *use, size_t length);

bool seen_contains(uint64_t key);
void seen_add(uint64_t key);
void seen_remove(uint64_t key);
void seen_remove_all(void);

/* Never 0, and changed by seen_remove_all: for those who keep their own record. */
uint64_t seen_generation(void);

#endif
