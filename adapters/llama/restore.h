/* Puts stored conversations back into the server's slots. */
#ifndef LLAMA_ADAPTER_RESTORE_H
#define LLAMA_ADAPTER_RESTORE_H

#include "types.h"

/*
 * Called for each slot in turn, from 0: the first opens the store, and the last says how it went.
 * Returns how many tokens the slot now holds, which are put into `tokens`.
 */
uint32_t restore_slot(struct llama_context *context, int32_t slot, int32_t *tokens,
                      size_t capacity);

/*
 * The server lets a slot's KV outlive a change of LoRA adapters. A restart must not add to that, so
 * this computes again any restored slot that `batch` would use under others. False if that fails.
 */
bool restore_check_loras(struct llama_context *context, const struct llama_batch *batch);

#endif
