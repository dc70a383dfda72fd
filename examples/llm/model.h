/* A rank's share of the model on the device: weights, KV pool, activations, and a step's launches.
 */
#ifndef LLM_MODEL_H
#define LLM_MODEL_H

#include <stdint.h>

#include "pipeline.h"
#include "scheduler.h"
#include "weights.h"

struct sampling {
    uint64_t seed;
    float temperature;
};

struct model {
    const struct config *config;
    const struct gpu *gpu;
    const struct share *share;
    struct pipeline pipeline;
    struct weights weights;

    /* What a checkpoint must keep. */
    CUdeviceptr *kv; /* [layer of the share][keys, values], each [slot][kv head][head size] */
    CUdeviceptr generated;

    /* What every step computes afresh, or is given. */
    CUdeviceptr residual, normed, queries, scores, inner, logits, rotations, batch;
    struct upload *upload; /* pinned, so that copies return at once */
    int *download;

    struct {
        CUfunction embed, normalize, qkv, attend, residual, gated, logits, pick;
    } kernels;
    int lanes, row_threads, attend_threads;
};

/*
 * Compiles the kernels, and allocates all that `scheduler` will need. `folder` may be NULL. Connect
 * the pipeline before the first step.
 */
void model_create(struct model *model, struct gpu *gpu, const struct share *share,
                  const char *folder, const struct scheduler *scheduler);
void model_destroy(struct model *model);

/* Queues one step, and does not wait for it. The step before must be over. */
void model_launch(struct model *model, const struct scheduler *scheduler, const struct batch *batch,
                  struct sampling sampling);

/* Waits for the stream, and brings the scheduler the tokens that `batch` sampled; NULL: all. */
void model_fetch_tokens(struct model *model, struct scheduler *scheduler,
                        const struct batch *batch);

#endif
