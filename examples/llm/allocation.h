/* Zeroed memory and formatted text, for the caller to free. Never NULL. */
#ifndef LLM_ALLOCATION_H
#define LLM_ALLOCATION_H

#include <stddef.h>

__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
__attribute__((format(printf, 1, 2), returns_nonnull)) char *format_text(const char *format, ...);

#endif
