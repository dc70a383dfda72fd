/* A growing list of token ids. Zero it to start, and free `ids` at the end. */
#ifndef LLM_TOKENS_H
#define LLM_TOKENS_H

#include "allocation.h"

struct tokens {
    int *ids;
    int count;
};

static inline void tokens_add(struct tokens *tokens, int id)
{
    if ((tokens->count & (tokens->count - 1)) == 0)
        tokens->ids = reallocate(tokens->ids, tokens->count ? 2 * tokens->count : 1, sizeof id);
    tokens->ids[tokens->count++] = id;
}

#endif
