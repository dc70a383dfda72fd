/* Keeps the store in step with the conversations, with at most one commit in flight. */
#ifndef LLAMA_ADAPTER_LOGGING_H
#define LLAMA_ADAPTER_LOGGING_H

#include <stdint.h>

/*
 * Each read of the KV stops a GPU, so tokens are logged in batches. A crash costs a slot the batch
 * in flight, the one being gathered and the token that was sampled last: twice this, at most.
 */
#define BATCH_TOKENS 8

/* Logs every slot that is at least this many tokens ahead of the store. */
void log_tokens(uint32_t at_least);

/* Removes the conversations that have ended, and waits a short while until they are gone. */
void log_endings(void);

/* Closes the store, and forgets the conversations. */
void log_close(void);

#endif
