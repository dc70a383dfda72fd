/* Moving single tokens' KV out of llama.cpp and back, though its API takes only whole sequences. */
#ifndef LLAMA_ADAPTER_CELLS_H
#define LLAMA_ADAPTER_CELLS_H

#include "layout.h"

/* Fills `count` zeroed entries. False unless the slot has each of those positions, once. */
bool cells_read(int32_t slot, const int32_t *tokens, uint32_t first, uint32_t count,
                uint8_t *entries);

/* For the hook on ggml_backend_tensor_get: narrows a copy to what cells_read needs of it. */
void cells_narrow(uint8_t **to, size_t *offset, size_t *size);

/* These put together positions 0 to `count`, of which the window cache gets the last `windowed`. */
bool cells_begin(struct sequence *sequence, uint32_t count, uint32_t windowed);
bool cells_fill(struct sequence *sequence, uint32_t first, uint32_t count, uint8_t *entries);
bool cells_load(const struct sequence *sequence, int32_t slot);

#endif
