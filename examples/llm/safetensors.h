/* The tensors of a Hugging Face folder: model.safetensors, or the shards that an index names. */
#ifndef LLM_SAFETENSORS_H
#define LLM_SAFETENSORS_H

#include "config.h"

struct safetensors;

struct safetensors *safetensors_open(const char *folder);
void safetensors_close(struct safetensors *files);

enum dtype safetensors_dtype(struct safetensors *files, const char *name);

/*
 * The bytes of a tensor that must have this dtype and shape (a vector has 0 `rows`). They last
 * until the next call.
 */
const void *safetensors_bytes(struct safetensors *files, const char *name, enum dtype dtype,
                              int rows, int columns);

#endif
