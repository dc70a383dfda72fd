/* What every part of softgpu shares: its messages, and memory for bookkeeping. */
#ifndef SOFTGPU_SUPPORT_H
#define SOFTGPU_SUPPORT_H

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"
#include "base/util.h"

/* Writes one line to standard error. */
void complain(const char *format, ...) PRINTF_LIKE(1, 2);

/* Ends the process if a small allocation failed. Sizes that a client chooses never come here. */
void *must_have(void *memory) __attribute__((returns_nonnull));
void *allocate(size_t bytes) __attribute__((returns_nonnull));

/* Zeroed memory and strings that are all freed together. */
struct arena {
    struct arena_piece *newest;
};

void *arena_allocate(struct arena *arena, size_t bytes) __attribute__((returns_nonnull));
char *arena_print(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(struct arena *arena);

#endif
