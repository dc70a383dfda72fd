/*
 * Compiled kernels on disk, so that a restart need not compile them. The cache holds code that will
 * run, so it is private to the user. Without a usable cache the engine only starts more slowly.
 */
#ifndef LLM_CACHE_H
#define LLM_CACHE_H

#include <stddef.h>

/* The image stored for `source`, for the caller to free; NULL unless it is there and intact. */
void *cache_read(const char *source);
void cache_write(const char *source, const void *image, size_t size);

#endif
