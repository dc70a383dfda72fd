/* Which rank this process is, as its launcher says, and so which of the model's layers it runs. */
#ifndef LLM_SHARE_H
#define LLM_SHARE_H

#include <stdbool.h>

struct share {
    int rank, ranks;
    int local_rank; /* among those on this machine */
    int first_layer, layers;
};

/* The whole model without a launcher. */
struct share share_read(int model_layers);

static inline bool share_is_first(const struct share *share)
{
    return share->rank == 0;
}

static inline bool share_is_last(const struct share *share)
{
    return share->rank == share->ranks - 1;
}

#endif
