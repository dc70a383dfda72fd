/* The scheduler alone, with seeded tokens standing in for the device's. */
#include <stdlib.h>

#include "examples/llm/allocation.h"
#include "examples/llm/arithmetic.h"
#include "examples/llm/scheduler.h"
#include "tests/support/support.h"

#define LONGEST_PROMPT 70
#define TOKEN_LIMIT 50
#define STOP 0

struct world {
    struct scheduler scheduler;
    uint64_t random;
    struct row *slots; /* the row that last wrote each */
    int reused;        /* slots written a second time */
};

static void run_batch(struct world *world, const struct batch *batch)
{
    struct scheduler *s = &world->scheduler;
    ck_assert_int_le(batch->row_count, s->most_rows);
    for (const struct row *row = batch->rows; row < batch->rows + batch->row_count; row++) {
        ck_assert_int_lt(row->slot, s->block_count * BLOCK_SLOTS);
        world->reused += world->slots[row->slot].token != 0;
        world->slots[row->slot] = *row;
    }
    for (int i = 0; i < batch->sample_count; i++) {
        const struct row *row = &batch->rows[batch->samples[i].row];
        ck_assert_int_eq(row->position + 1, s->lengths[row->request]);
        s->generated[batch->samples[i].entry] = (int)(test_random(&world->random) % 60);
    }
}

/* What attention relies on: the table leads to every earlier token of the request, intact. */
static bool history_is_intact(const struct world *world, const struct row *row)
{
    const struct scheduler *s = &world->scheduler;
    const struct tokens *prompt = &s->prompts[row->request];
    for (int at = 0; at <= row->position; at++) {
        int block = s->tables[row->request * s->table_size + at / BLOCK_SLOTS];
        const struct row *found = &world->slots[block * BLOCK_SLOTS + at % BLOCK_SLOTS];
        int token = at < prompt->count
                        ? prompt->ids[at]
                        : scheduler_generated_token(s, row->request, at - prompt->count);
        if (found->request != row->request || found->position != at || found->token != token)
            return false;
    }
    return true;
}

/* Returns whether the request ended early. */
static bool check_ending(const struct scheduler *s, int request)
{
    int count = scheduler_generated_count(s, request);
    ck_assert(count >= 1 && count <= TOKEN_LIMIT);
    for (int i = 0; i < count - 1; i++)
        ck_assert_int_ne(scheduler_generated_token(s, request, i), STOP);
    ck_assert(count == TOKEN_LIMIT || scheduler_generated_token(s, request, count - 1) == STOP);
    return count < TOKEN_LIMIT;
}

START_TEST(requests_share_the_pool_and_end_at_a_stop_token_or_the_limit)
{
    const struct config config = {.context = 128, .stop_count = 1, .stop_tokens = {STOP}};
    struct world world = {.random = _i};
    int ids[LONGEST_PROMPT + MAX_REQUESTS], requests = MAX_REQUESTS >> _i, stopped = 0;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = 100 + (int)i;
    struct tokens prompts[MAX_REQUESTS];
    for (int i = 0; i < requests; i++)
        prompts[i] =
            (struct tokens){ids + i, 1 + (int)(test_random(&world.random) % LONGEST_PROMPT)};
    scheduler_create(&world.scheduler, &config, prompts, requests, TOKEN_LIMIT);
    world.slots = allocate((size_t)world.scheduler.block_count * BLOCK_SLOTS, sizeof(struct row));

    struct batch batch;
    while (scheduler_plan(&world.scheduler, &batch)) {
        run_batch(&world, &batch);
        for (int i = 0; i < batch.row_count; i++)
            ck_assert(history_is_intact(&world, &batch.rows[i]));
    }
    for (int i = 0; i < requests; i++)
        stopped += check_ending(&world.scheduler, i);
    ck_assert(stopped > 0 && stopped < requests);
    ck_assert_int_gt(world.reused, 0);
    free(world.slots);
    scheduler_destroy(&world.scheduler);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler");
    tcase_add_loop_test(test_case(suite, "scheduler"),
                        requests_share_the_pool_and_end_at_a_stop_token_or_the_limit, 0, 3);
    return suite;
}
