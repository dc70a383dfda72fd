/*
 * What passes between ranks, by NCCL in the engine's stream: activations from each to the next, and
 * tokens from the last to all. With one rank none of this does anything.
 */
#ifndef LLM_PIPELINE_H
#define LLM_PIPELINE_H

#include <stdint.h>

#include "nccl_abi.h"
#include "share.h"

struct pipeline {
    const struct share *share;
    CUstream stream;
    char *meeting;
    struct nccl nccl;
    struct ncclComm *comm;
};

/* Does all that needs no other rank, so that a standby can do it early. */
void pipeline_open(struct pipeline *pipeline, const struct share *share, CUstream stream);

/* Waits for the ranks that give the same `history`. */
void pipeline_connect(struct pipeline *pipeline, uint64_t history);
void pipeline_close(struct pipeline *pipeline);

void pipeline_receive(const struct pipeline *pipeline, CUdeviceptr buffer, size_t size);
void pipeline_pass_on(const struct pipeline *pipeline, CUdeviceptr buffer, size_t size);
void pipeline_spread_from_last(const struct pipeline *pipeline, CUdeviceptr buffer, size_t size);

#endif
