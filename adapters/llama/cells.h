/*
 * Moving single tokens' KV out of llama.cpp and back. Its API serialises whole sequences, tensor by
 * tensor. An entry is one token's share: its id, then its cell of each tensor.
 */
#ifndef LLAMA_ADAPTER_CELLS_H
#define LLAMA_ADAPTER_CELLS_H

#include "digest.h"
#include "types.h"

/* Learns the layout from sequence 0, which holds the positions from 0 on. Gives up if it cannot. */
bool cells_learn(struct llama_context *context, struct digest *layout_digest);

size_t cells_entry_bytes(void);

/* Fills in the KV of `count` entries. False unless the slot has each of those positions once. */
bool cells_read(int32_t slot, uint32_t first, uint32_t count, uint8_t *entries);

/* For the hook on ggml_backend_tensor_get: narrows a copy to what cells_read needs of it. */
void cells_narrow(uint8_t **to, size_t *offset, size_t *size);

/* A whole sequence, being put together from entries. */
struct sequence {
    uint8_t *bytes, *tensors;
    size_t size;
    uint32_t count;
};

bool sequence_begin(struct sequence *sequence, uint32_t count);
void sequence_fill(struct sequence *sequence, uint32_t first, uint32_t count, uint8_t *entries);
bool sequence_load(const struct sequence *sequence, int32_t slot);
void sequence_free(struct sequence *sequence);

#endif
