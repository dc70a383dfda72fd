#include "scheduler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "allocation.h"
#include "arithmetic.h"
#include "messages.h"

/* Prompt tokens of one request in one step: all the prefill that a crash can cost it. */
#define PREFILL_ROWS 16

void scheduler_create(struct scheduler *scheduler, const struct config *config,
                      const struct tokens *prompts, int request_count, int token_limit)
{
    *scheduler = (struct scheduler){
        .config = config,
        .prompts = prompts,
        .request_count = request_count,
        .token_limit = token_limit,
        .most_rows = MIN(MAX_ROWS, request_count * PREFILL_ROWS),
    };
    for (int request = 0; request < request_count; request++) {
        if (prompts[request].count == 0)
            die("prompt %d has no tokens", request + 1);
        if (prompts[request].count > config->context - token_limit)
            die("prompt %d has %d tokens; with %d more it exceeds the model's context of %d",
                request + 1, prompts[request].count, token_limit, config->context);
        /* The last token generated never passes through the model. */
        int blocks = divide_up(prompts[request].count + token_limit - 1, BLOCK_SLOTS);
        scheduler->table_size = MAX(scheduler->table_size, blocks);
        scheduler->block_count += blocks;
    }
    scheduler->lengths = allocate(request_count, sizeof(int));
    scheduler->tables = allocate((size_t)request_count * scheduler->table_size, sizeof(int));
    scheduler->generated = allocate((size_t)request_count * token_limit, sizeof(int));
    scheduler->taken = allocate(scheduler->block_count, sizeof(bool));
}

void scheduler_destroy(struct scheduler *scheduler)
{
    free(scheduler->lengths);
    free(scheduler->tables);
    free(scheduler->generated);
    free(scheduler->taken);
}

void scheduler_reset(struct scheduler *scheduler)
{
    memset(scheduler->lengths, 0, scheduler->request_count * sizeof(int));
}

int scheduler_generated_count(const struct scheduler *scheduler, int request)
{
    return MAX(0, scheduler->lengths[request] + 1 - scheduler->prompts[request].count);
}

/* Requests that decode side by side write neighbouring entries, which the log keeps as one run. */
static int entry_of(const struct scheduler *scheduler, int request, int index)
{
    return index * scheduler->request_count + request;
}

int scheduler_generated_token(const struct scheduler *scheduler, int request, int index)
{
    return scheduler->generated[entry_of(scheduler, request, index)];
}

bool scheduler_has_ended(const struct scheduler *scheduler, int request)
{
    int count = scheduler_generated_count(scheduler, request);
    for (int i = 0; count > 0 && i < scheduler->config->stop_count; i++)
        if (scheduler_generated_token(scheduler, request, count - 1) ==
            scheduler->config->stop_tokens[i])
            return true;
    return count == scheduler->token_limit;
}

static int table_index(const struct scheduler *scheduler, int request, int position)
{
    return request * scheduler->table_size + position / BLOCK_SLOTS;
}

int scheduler_opened_block(const struct scheduler *scheduler, const struct row *row)
{
    return row->position % BLOCK_SLOTS ? -1 : table_index(scheduler, row->request, row->position);
}

/* A block is taken while a running request's table names it, so a request that ends frees its. */
static void find_taken_blocks(struct scheduler *scheduler)
{
    memset(scheduler->taken, 0, scheduler->block_count * sizeof(bool));
    for (int request = 0; request < scheduler->request_count; request++) {
        int length = scheduler_has_ended(scheduler, request) ? 0 : scheduler->lengths[request];
        for (int position = 0; position < length; position += BLOCK_SLOTS)
            scheduler->taken[scheduler->tables[table_index(scheduler, request, position)]] = true;
    }
}

/* The pool has room for every request at its longest, so there is always one. */
static int take_block(struct scheduler *scheduler)
{
    int block = 0;
    while (scheduler->taken[block])
        block++;
    scheduler->taken[block] = true;
    return block;
}

static void add_row(struct scheduler *scheduler, struct batch *batch, int request)
{
    const struct tokens *prompt = &scheduler->prompts[request];
    int position = scheduler->lengths[request]++, past_prompt = position - prompt->count;
    int *block = &scheduler->tables[table_index(scheduler, request, position)];
    if (position % BLOCK_SLOTS == 0)
        *block = take_block(scheduler);
    if (past_prompt >= -1)
        batch->samples[batch->sample_count++] = (struct sample){
            .row = batch->row_count,
            .entry = entry_of(scheduler, request, past_prompt + 1),
        };
    batch->rows[batch->row_count++] = (struct row){
        .token = past_prompt < 0 ? prompt->ids[position]
                                 : scheduler_generated_token(scheduler, request, past_prompt),
        .request = request,
        .position = position,
        .slot = *block * BLOCK_SLOTS + position % BLOCK_SLOTS,
    };
}

bool scheduler_plan(struct scheduler *scheduler, struct batch *batch)
{
    find_taken_blocks(scheduler);
    batch->row_count = batch->sample_count = 0;
    /* Decoding goes first, and prompts fill what room is left. */
    for (int request = 0; request < scheduler->request_count; request++)
        if (scheduler_generated_count(scheduler, request) > 0 &&
            !scheduler_has_ended(scheduler, request))
            add_row(scheduler, batch, request);
    for (int request = 0; request < scheduler->request_count; request++) {
        int unread = scheduler->prompts[request].count - scheduler->lengths[request];
        for (int i = 0; i < MIN(unread, PREFILL_ROWS) && batch->row_count < MAX_ROWS; i++)
            add_row(scheduler, batch, request);
    }
    return batch->row_count > 0;
}
