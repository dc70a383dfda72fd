/* Compiled images on disk. The cache only saves time, so nothing here fails. */
#ifndef JIT_CACHE_H
#define JIT_CACHE_H

#include "base/hash.h"
#include "jit/compile.h"

bool cache_load(struct hash128 key, struct jit_image *image);
void cache_save(struct hash128 key, const struct jit_image *image);

#endif
