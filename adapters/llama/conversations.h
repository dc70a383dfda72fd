/*
 * Which token's KV lies at each position of each slot, which llama.cpp does not record. A position
 * that cannot be vouched for is a hole, and nothing from a hole on is logged.
 */
#ifndef LLAMA_ADAPTER_CONVERSATIONS_H
#define LLAMA_ADAPTER_CONVERSATIONS_H

#include "digest.h"
#include "types.h"

#define SLOTS_MAX 255
#define HOLE (-1)

/* In place of a slot. A parked conversation is in the server's prompt cache, and may come back. */
#define PARKED (-1)
#define ENDED (-2)

static inline uint32_t at_most(uint32_t value, uint32_t limit)
{
    return value < limit ? value : limit;
}

/* What the store has of a conversation. */
struct stored {
    bool exists, evictable;
    int32_t slot;
    uint32_t length, valid; /* its entries, and how many of the first are still right */
};

struct conversation {
    struct conversation *next;
    int32_t slot;
    int32_t *tokens;
    uint32_t count, capacity;
    struct digest loras;
    bool is_restored; /* and has not been added to since */
    const void *parked_at;
    struct digest parked_digest;

    uint64_t serial;            /* names its object, or is 0 */
    struct stored sealed, sent; /* the latter counts the commit in flight */
};

/* The most recently begun, parked or resumed comes first. */
extern struct conversation *conversations;

/* NULL if the slot is empty. */
struct conversation *conversation_in(int32_t slot);

/* Ends the slot's conversation and begins one with these tokens. NULL without memory. */
struct conversation *conversation_begin(int32_t slot, const int32_t *tokens, uint32_t count,
                                        struct digest loras);

/* How many tokens there are before the first hole. */
uint32_t conversation_known(const struct conversation *conversation);

/* Each of these follows a call of llama.cpp. A range is [first, end), or open where negative. */
void conversations_extend(const struct llama_batch *batch, struct digest loras);
void conversations_remove(int32_t slot, int32_t first, int32_t end);
void conversations_move(int32_t slot, int32_t first, int32_t end, int32_t distance);
void conversations_copy(int32_t from, int32_t to, int32_t first, int32_t end);
void conversations_park(int32_t slot, const uint8_t *saved, size_t size);
void conversations_unpark(int32_t slot, const uint8_t *saved, size_t size);

/* Frees those that have ended and left the store, or all. */
void conversations_sweep(bool all);

#endif
