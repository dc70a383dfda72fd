/*
 * Decides what each step computes, and hands out blocks of the KV pool. Its whole state is the
 * three arrays below: everything else, such as which blocks are free, follows from them.
 */
#ifndef LLM_SCHEDULER_H
#define LLM_SCHEDULER_H

#include <stdbool.h>

#include "batch.h"
#include "config.h"
#include "tokens.h"

struct scheduler {
    const struct config *config;
    const struct tokens *prompts;
    int request_count;
    int token_limit; /* generated for each request */
    int table_size;  /* blocks that the longest request may need */
    int block_count; /* in the pool */
    int most_rows;   /* in any batch */

    int *lengths;   /* [request]: positions whose keys and values are in the pool */
    int *tables;    /* [request][table_size]: the blocks that hold them */
    int *generated; /* [token_limit][request]: a copy of the tokens that the device sampled */

    bool *taken; /* [block]: scratch space */
};

void scheduler_create(struct scheduler *scheduler, const struct config *config,
                      const struct tokens *prompts, int request_count, int token_limit);
void scheduler_destroy(struct scheduler *scheduler);

/* Forgets all progress. */
void scheduler_reset(struct scheduler *scheduler);

/*
 * Fills the next batch, and counts it as done. Its samples must be in `generated` before any other
 * call. False when every request has ended.
 */
bool scheduler_plan(struct scheduler *scheduler, struct batch *batch);

int scheduler_generated_count(const struct scheduler *scheduler, int request);
int scheduler_generated_token(const struct scheduler *scheduler, int request, int index);
bool scheduler_has_ended(const struct scheduler *scheduler, int request);

/* The index in `tables` of the block that a row opens; -1 if it goes into an earlier one. */
int scheduler_opened_block(const struct scheduler *scheduler, const struct row *row);

#endif
