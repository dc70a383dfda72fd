/* concordia-llm: a small Llama engine that carries on after a crash. docs/example-engine.md. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "allocation.h"
#include "chat.h"
#include "checkpoint.h"
#include "messages.h"
#include "options.h"
#include "report.h"

struct engine {
    struct options options;
    struct config config;
    struct share share;
    struct tokenizer *tokenizer;
    struct tokens prompts[MAX_REQUESTS];
    struct scheduler scheduler;
    struct gpu gpu;
    struct model model;
    struct checkpoint checkpoint;
    struct report report;
    int printing, printed; /* the request being printed, and how many of its tokens have been */

    /* Nobody sees a token until no crash can take it back. */
    FILE *held;
    char *held_text;
    size_t held_length;
};

static void encode_prompts(struct engine *e)
{
    char *system_turn = e->options.chat ? chat_system_turn(e->options.model) : NULL;
    for (int i = 0; i < e->options.request_count; i++) {
        if (system_turn)
            chat_add_prompt(e->tokenizer, system_turn, e->options.prompts[i], &e->prompts[i]);
        else
            tokenizer_add_prompt(e->tokenizer, e->options.prompts[i], &e->prompts[i]);
    }
    free(system_turn);
}

static void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %m");
}

static void print_prompts(const struct engine *e)
{
    for (int request = 0; request < e->options.request_count; request++) {
        for (int i = 0; i < e->prompts[request].count; i++)
            printf(i ? " %d" : "%d", e->prompts[request].ids[i]);
        putchar('\n');
    }
    flush_output();
}

/* Adds to the held text: the requests one after another, as far as they have come. */
static void hold_new_tokens(struct engine *e)
{
    if (!share_is_first(&e->share))
        return;
    for (; e->printing < e->options.request_count; e->printing++, e->printed = 0) {
        for (; e->printed < scheduler_generated_count(&e->scheduler, e->printing); e->printed++) {
            int id = scheduler_generated_token(&e->scheduler, e->printing, e->printed);
            if (e->options.ids)
                fprintf(e->held, e->printed ? " %d" : "%d", id);
            else
                tokenizer_print(e->tokenizer, id, e->held);
        }
        if (!scheduler_has_ended(&e->scheduler, e->printing))
            break;
        fputc('\n', e->held);
    }
}

static void print_held_text(struct engine *e)
{
    if (fflush(e->held) != 0)
        die("cannot hold the output: %m");
    fwrite(e->held_text, 1, e->held_length, stdout);
    rewind(e->held);
    flush_output();
}

/* Names everything that gives the stored bytes their meaning. */
static char *make_identity(const struct engine *e)
{
    const struct config *c = &e->config;
    XXH64_hash_t prompts = 0;
    for (int i = 0; i < e->options.request_count; i++)
        prompts =
            XXH3_64bits_withSeed(e->prompts[i].ids, e->prompts[i].count * sizeof(int), prompts);
    char layers[48] = "";
    if (e->share.ranks > 1)
        snprintf(layers, sizeof layers, " from layer %d", e->share.first_layer);
    return format_text("concordia-llm 1; weights %016" PRIx64 "%016" PRIx64
                       "; kv %dx2x%dx%d %s in blocks of %d%s; prompts %d %016" PRIx64
                       "; tokens %d; temperature %.9g; seed %" PRIu64,
                       e->model.weights.digest.high64, e->model.weights.digest.low64,
                       e->share.layers, c->kv_heads, c->head_size, dtype_names[c->kv_dtype],
                       BLOCK_SLOTS, layers, e->options.request_count, prompts, e->options.tokens,
                       e->options.temperature, e->options.seed);
}

/* Returns the last step that an earlier process finished, or 0. */
static uint64_t resume(struct engine *e)
{
    char *identity = make_identity(e);
    uint64_t step = checkpoint_resume(&e->checkpoint, identity, &e->model, &e->scheduler);
    free(identity);
    if (step == 0) {
        scheduler_reset(&e->scheduler);
        return 0;
    }
    model_fetch_tokens(&e->model, &e->scheduler, NULL);
    say("resumed at step %" PRIu64, step);
    hold_new_tokens(e);
    print_held_text(e);
    return step;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void run_steps(struct engine *e, uint64_t step)
{
    struct sampling sampling = {e->options.seed, e->options.temperature};
    struct batch batch = {0};
    for (double start = seconds_now(); scheduler_plan(&e->scheduler, &batch); step++) {
        report_before_kernels(&e->report, e->gpu.stream);
        model_launch(&e->model, &e->scheduler, &batch, sampling);
        report_after_kernels(&e->report, e->gpu.stream);
        /* The last step is sealed while this one runs. */
        bool is_behind = !checkpoint_confirm(&e->checkpoint);
        if (!is_behind)
            print_held_text(e);
        checkpoint_commit(&e->checkpoint, step, &e->scheduler, &batch);
        model_fetch_tokens(&e->model, &e->scheduler, &batch);
        hold_new_tokens(e);
        /* A rank cannot skip a void step, which the others may have sealed. */
        if (is_behind || e->checkpoint.in_group) {
            checkpoint_wait(&e->checkpoint, step);
            print_held_text(e);
        }

        double end = seconds_now();
        report_step(&e->report, &e->scheduler, &batch, end - start);
        start = end;
    }
    checkpoint_wait(&e->checkpoint, step - 1);
    print_held_text(e);
}

static void write_report(const struct engine *e)
{
    char *path = share_is_first(&e->share)
                     ? format_text("%s", e->options.report)
                     : format_text("%s.rank-%d", e->options.report, e->share.rank);
    report_write(&e->report, e->checkpoint.store, path);
    free(path);
}

static void generate(struct engine *e)
{
    const struct options *options = &e->options;
    scheduler_create(&e->scheduler, &e->config, e->prompts, options->request_count,
                     options->tokens);
    if (options->model)
        e->config.weight_dtype = weights_check(options->model, &e->config);
    e->gpu.wants_ptx = e->checkpoint.traces_kv = options->traced;
    gpu_open(&e->gpu, e->share.local_rank);
    if (e->share.ranks == 1)
        say("device: %s", e->gpu.name);
    else
        say("rank %d of %d runs layers %d to %d on device %d: %s", e->share.rank, e->share.ranks,
            e->share.first_layer, e->share.first_layer + e->share.layers - 1, e->gpu.device,
            e->gpu.name);
    model_create(&e->model, &e->gpu, &e->share, options->model, &e->scheduler);

    if (options->report)
        report_start_timing(&e->report);
    e->report.device = e->gpu.name;
    e->report.kv_bytes_per_token = config_kv_row_bytes(&e->config) * 2 * e->share.layers;
    e->held = open_memstream(&e->held_text, &e->held_length);
    if (!e->held)
        die("cannot hold the output: %m");
    e->report.resumed_step = options->no_checkpoint ? 0 : resume(e);
    /* Not sooner: a standby waits in its restore, and must join the ranks of its own life. */
    pipeline_connect(&e->model.pipeline, e->checkpoint.history);
    run_steps(e, e->report.resumed_step + 1);
    fclose(e->held);
    free(e->held_text);
    if (options->report)
        write_report(e);

    concordia_close(e->checkpoint.store);
    model_destroy(&e->model);
    gpu_close(&e->gpu);
    scheduler_destroy(&e->scheduler);
}

int main(int argc, char **argv)
{
    struct engine e = {.options = options_parse(argc, argv)};
    e.config = e.options.model ? config_read(e.options.model) : *config_preset(e.options.preset);
    e.share = share_read(e.config.layers);
    e.tokenizer = tokenizer_create(e.options.model, e.config.vocabulary);
    encode_prompts(&e);
    if (!e.options.tokenize)
        generate(&e);
    else if (share_is_first(&e.share))
        print_prompts(&e);

    for (int i = 0; i < e.options.request_count; i++)
        free(e.prompts[i].ids);
    tokenizer_destroy(e.tokenizer);
    return EXIT_SUCCESS;
}
