/* The kernels' arithmetic and sampling, through the engine's own model and scheduler. */
#include <math.h>
#include <stdlib.h>

#include "examples/llm/arithmetic.h"
#include "examples/llm/model.h"
#include "tests/llm/folder.h"
#include "tests/llm/reference.h"
#include "tests/support/support.h"

struct bench {
    struct share share;
    struct gpu gpu;
    struct scheduler scheduler;
    struct model model;
    struct batch batch;
};

static int prompt_ids[] = {5, 17, 99, 3, 120, 64, 64, 7, 31, 2, 88, 41, 136, 0, 12, 75, 50, 9, 111};

static void start(struct bench *b, const struct config *config, const char *folder,
                  const struct tokens *prompts, int requests, int tokens)
{
    scheduler_create(&b->scheduler, config, prompts, requests, tokens);
    b->share = (struct share){.ranks = 1, .layers = b->scheduler.config->layers};
    b->gpu = (struct gpu){0};
    gpu_open(&b->gpu, 0);
    model_create(&b->model, &b->gpu, &b->share, folder, &b->scheduler);
}

static bool step(struct bench *b, struct sampling sampling)
{
    if (!scheduler_plan(&b->scheduler, &b->batch))
        return false;
    model_launch(&b->model, &b->scheduler, &b->batch, sampling);
    model_fetch_tokens(&b->model, &b->scheduler, &b->batch);
    return true;
}

static void stop(struct bench *b)
{
    model_destroy(&b->model);
    gpu_close(&b->gpu);
    scheduler_destroy(&b->scheduler);
}

static void fetch_logits(const struct bench *b, int sample, float *logits)
{
    size_t size = sizeof *logits * b->model.config->vocabulary;
    CHECK(cuMemcpyDtoH(logits, b->model.logits + sample * size, size));
}

/* As wide as the 8B model and in its formats, so that its kernels' variants are the ones run. */
static const struct config wide_model = {.vocabulary = TOKEN_COUNT + 1,
                                         .hidden = 4096,
                                         .intermediate = 24,
                                         .layers = 1,
                                         .heads = 2,
                                         .kv_heads = 1,
                                         .head_size = 128,
                                         .tied = 1,
                                         .weight_dtype = DTYPE_BF16};

#define NEW_TOKENS 3
#define VOCABULARY (TOKEN_COUNT + 1)

static void compare_request(const struct scheduler *s, int request, float (*logits)[VOCABULARY],
                            double tolerance)
{
    struct tokens all = {0};
    int prompt = s->prompts[request].count;
    for (int i = 0; i < prompt + NEW_TOKENS - 1; i++)
        tokens_add(&all, i < prompt ? s->prompts[request].ids[i]
                                    : scheduler_generated_token(s, request, i - prompt));
    double *wanted = reference_logits(s->config, all.ids, all.count);
    for (int i = 0; i < NEW_TOKENS; i++) {
        for (int token = 0; token < VOCABULARY; token++) {
            ck_assert_double_eq_tol(logits[i][token], wanted[(prompt - 1 + i) * VOCABULARY + token],
                                    tolerance);
            ck_assert(logits[i][token] <= logits[i][scheduler_generated_token(s, request, i)]);
        }
    }
    free(wanted);
    free(all.ids);
}

START_TEST(logits_match_a_plain_forward_pass)
{
    bool wide = _i == 1;
    const char *folder = folder_write(wide ? &wide_model : &small_model, !wide);
    struct config config = config_read(folder);
    config.weight_dtype = weights_check(folder, &config);
    config.kv_dtype = wide ? DTYPE_BF16 : DTYPE_F32;

    /* One request decodes while the other is in prefill, then the other is left alone. */
    const struct tokens prompts[] = {{prompt_ids + 4, 1}, {prompt_ids, COUNT_OF(prompt_ids)}};
    float logits[COUNT_OF(prompts)][NEW_TOKENS][VOCABULARY] = {0};
    struct bench b;
    start(&b, &config, folder, prompts, COUNT_OF(prompts), NEW_TOKENS);
    while (step(&b, (struct sampling){0})) {
        for (int i = 0; i < b.batch.sample_count; i++) {
            int request = b.batch.rows[b.batch.samples[i].row].request;
            fetch_logits(&b, i,
                         logits[request][scheduler_generated_count(&b.scheduler, request) - 1]);
        }
    }
    for (int request = 0; request < (int)COUNT_OF(prompts); request++)
        compare_request(&b.scheduler, request, logits[request], wide ? 0.02 : 1e-4);
    stop(&b);
}
END_TEST

START_TEST(tokens_are_drawn_from_the_softmax)
{
    enum {
        SEEDS = 16,
        DRAWS = SEEDS * MAX_REQUESTS,
        TOKENS = 256
    };
    const float temperature = 0.7f;
    struct tokens prompts[MAX_REQUESTS];
    for (int i = 0; i < MAX_REQUESTS; i++)
        prompts[i] = (struct tokens){prompt_ids, 1};
    struct bench b;
    start(&b, config_preset("tiny"), NULL, prompts, MAX_REQUESTS, 1);
    float logits[TOKENS];
    step(&b, (struct sampling){0});
    fetch_logits(&b, 0, logits);

    int counts[TOKENS] = {0};
    for (int seed = 0; seed < SEEDS; seed++) {
        scheduler_reset(&b.scheduler);
        step(&b, (struct sampling){seed, temperature});
        for (int i = 0; i < MAX_REQUESTS; i++)
            counts[scheduler_generated_token(&b.scheduler, i, 0)]++;
    }
    double total = 0;
    for (int i = 0; i < TOKENS; i++)
        total += expf(logits[i] / temperature);
    for (int i = 0; i < TOKENS; i++) {
        double expected = DRAWS * expf(logits[i] / temperature) / total;
        ck_assert_double_eq_tol(counts[i], expected, 4 * sqrt(expected) + 2);
    }
    stop(&b);
}
END_TEST

/* Drills compare only text, so they prove something only if the text depends on the pool. */
START_TEST(the_tiny_model_shows_one_lost_slot_in_its_text)
{
    enum {
        TOKENS = 32
    };
    const struct config *config = config_preset("tiny");
    const struct sampling sampling = {1, 0.8f};
    const struct tokens prompt = {prompt_ids, BLOCK_SLOTS};
    size_t row_bytes = config_kv_row_bytes(config);
    struct bench b;
    start(&b, config, NULL, &prompt, 1, TOKENS);
    int intact[TOKENS] = {0};
    while (step(&b, sampling))
        memcpy(intact, b.scheduler.generated, sizeof intact);

    for (int slot = 0; slot < BLOCK_SLOTS; slot += 5) {
        scheduler_reset(&b.scheduler);
        step(&b, sampling);
        for (int i = 0; i < 2 * config->layers; i++)
            CHECK(cuMemsetD8Async(b.model.kv[i] + slot * row_bytes, 0, row_bytes, b.gpu.stream));
        int same = 1;
        while (step(&b, sampling) && b.scheduler.generated[same] == intact[same])
            same++;
        ck_assert_int_lt(same, TOKENS);
    }
    stop(&b);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("kernels");
    TCase *tests = test_case(suite, "kernels");
    tcase_add_loop_test(tests, logits_match_a_plain_forward_pass, 0, 2);
    tcase_add_test(tests, tokens_are_drawn_from_the_softmax);
    tcase_add_test(tests, the_tiny_model_shows_one_lost_slot_in_its_text);
    return suite;
}
