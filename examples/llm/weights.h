/* A model's weights in device memory: loaded from a folder, or made there from a seed. */
#ifndef LLM_WEIGHTS_H
#define LLM_WEIGHTS_H

#include <xxhash.h>

#include "config.h"
#include "gpu.h"
#include "share.h"

struct layer {
    CUdeviceptr attention_norm, query, key, value, output;
    CUdeviceptr mlp_norm, gate, up, down;
};

/* What another rank holds has the address 0. */
struct weights {
    CUdeviceptr embeddings, final_norm, logits;
    struct layer *layers;
    XXH128_hash_t digest; /* of the config and every byte loaded */
    CUdeviceptr memory;   /* the one allocation that holds them all */
};

/* Checks that a folder holds every tensor that `config` implies, and returns their dtype. */
enum dtype weights_check(const char *folder, const struct config *config);

/* With no `folder` they are random BF16 numbers, the same in every run. */
void weights_create(struct weights *weights, const struct gpu *gpu, const struct config *config,
                    const struct share *share, const char *folder);
void weights_destroy(struct weights *weights);

#endif
