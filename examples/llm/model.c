#include "model.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "allocation.h"
#include "arithmetic.h"

#define PROJECT_THREADS 128
#define TILE 8

/* What a step sends to the device, in one copy from pinned memory. */
struct upload {
    struct batch batch;
    int tables[];
};

static size_t upload_size(const struct scheduler *scheduler)
{
    return sizeof(struct upload) + sizeof(int) * scheduler->request_count * scheduler->table_size;
}

/* The wider the model, the more threads share a row; each keeps enough work to pay for the sum. */
static void choose_threads(struct model *model)
{
    const struct config *config = model->config;
    for (model->lanes = 1; model->lanes < 32 && model->lanes * 256 <= config->hidden;)
        model->lanes *= 2;
    model->row_threads = 8 * model->lanes;
    model->attend_threads = MIN(model->lanes, 16) * config->head_size / 8;
}

static void load_kernels(struct model *model, struct gpu *gpu)
{
    const struct config *c = model->config;
    char *prelude = format_text(
        "#define WEIGHT %s\n#define KV %s\n#define VOCABULARY %d\n#define HIDDEN %d\n"
        "#define INTERMEDIATE %d\n#define HEADS %d\n#define KV_HEADS %d\n#define HEAD_SIZE %d\n"
        "#define NORM_EPSILON %af\n#define TILE %d\n#define LANES %d\n"
        "#define PROJECT_THREADS %d\n#define ROW_THREADS %d\n#define ATTEND_THREADS %d\n",
        dtype_names[c->weight_dtype], dtype_names[c->kv_dtype], c->vocabulary, c->hidden,
        c->intermediate, c->heads, c->kv_heads, c->head_size, c->norm_epsilon, TILE, model->lanes,
        PROJECT_THREADS, model->row_threads, model->attend_threads);
    gpu_load_kernels(gpu, prelude);
    free(prelude);
    model->kernels.embed = gpu_kernel(gpu, "embed");
    model->kernels.normalize = gpu_kernel(gpu, "normalize");
    model->kernels.qkv = gpu_kernel(gpu, "project_qkv");
    model->kernels.attend = gpu_kernel(gpu, "attend");
    model->kernels.residual = gpu_kernel(gpu, "project_residual");
    model->kernels.gated = gpu_kernel(gpu, "project_gated");
    model->kernels.logits = gpu_kernel(gpu, "project_logits");
    model->kernels.pick = gpu_kernel(gpu, "pick");
}

/* RoPE's cosine and sine for each position and pair. */
static CUdeviceptr make_rotations(const struct model *model, int positions)
{
    int pairs = model->config->head_size / 2;
    size_t size = 2 * sizeof(float) * positions * pairs;
    float(*table)[2] = allocate(size, 1);
    for (int pair = 0; pair < pairs; pair++) {
        float frequency = config_rope_frequency(model->config, pair);
        for (int position = 0; position < positions; position++) {
            table[position * pairs + pair][0] = cosf((float)position * frequency);
            table[position * pairs + pair][1] = sinf((float)position * frequency);
        }
    }
    CUdeviceptr rotations = gpu_allocate(size, "the RoPE table");
    CHECK(cuMemcpyHtoDAsync(rotations, table, size, model->gpu->stream));
    CHECK(cuStreamSynchronize(model->gpu->stream));
    free(table);
    return rotations;
}

static CUdeviceptr allocate_floats(int rows, int columns)
{
    return gpu_allocate(sizeof(float) * rows * columns, "the activations");
}

static void allocate_memory(struct model *model, const struct scheduler *scheduler)
{
    const struct config *config = model->config;
    size_t tensor_size = config_kv_row_bytes(config) * scheduler->block_count * BLOCK_SLOTS;
    CUdeviceptr pool = gpu_allocate(tensor_size * 2 * model->share->layers, "the KV pool");
    model->kv = allocate(2 * model->share->layers, sizeof *model->kv);
    for (int i = 0; i < 2 * model->share->layers; i++)
        model->kv[i] = pool + i * tensor_size;
    size_t generated_size = sizeof(int) * scheduler->token_limit * scheduler->request_count;
    model->generated = gpu_allocate(generated_size, "the generated tokens");
    CHECK(cuMemHostAlloc((void **)&model->download, generated_size, 0));

    int rows = scheduler->most_rows, positions = scheduler->table_size * BLOCK_SLOTS;
    model->residual = allocate_floats(rows, config->hidden);
    model->normed = allocate_floats(rows, config->hidden);
    model->queries = allocate_floats(rows, config->heads * config->head_size);
    model->scores = allocate_floats(rows, config->heads * positions);
    model->inner = allocate_floats(rows, config->intermediate);
    model->logits = allocate_floats(scheduler->request_count, config->vocabulary);
    model->rotations = make_rotations(model, positions);
    model->batch = gpu_allocate(upload_size(scheduler), "the batch");
    CHECK(cuMemHostAlloc((void **)&model->upload, upload_size(scheduler), 0));
}

void model_create(struct model *model, struct gpu *gpu, const struct share *share,
                  const char *folder, const struct scheduler *scheduler)
{
    *model = (struct model){.config = scheduler->config, .gpu = gpu, .share = share};
    pipeline_open(&model->pipeline, share, gpu->stream);
    choose_threads(model);
    load_kernels(model, gpu);
    weights_create(&model->weights, gpu, model->config, share, folder);
    allocate_memory(model, scheduler);
}

void model_destroy(struct model *model)
{
    pipeline_close(&model->pipeline);
    CUdeviceptr buffers[] = {model->kv[0],     model->generated, model->residual, model->normed,
                             model->queries,   model->scores,    model->inner,    model->logits,
                             model->rotations, model->batch};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        CHECK(cuMemFree(buffers[i]));
    CHECK(cuMemFreeHost(model->upload));
    CHECK(cuMemFreeHost(model->download));
    free(model->kv);
    weights_destroy(&model->weights);
}

/* Launches a projection kernel with `outputs` weight rows. Its last argument is `rows`. */
#define PROJECT(model, kernel, outputs, rows, ...)                                              \
    LAUNCH((model)->gpu, (model)->kernels.kernel, divide_up(rows, TILE),                        \
           divide_up(divide_up(outputs, 2) * (model)->lanes, PROJECT_THREADS), PROJECT_THREADS, \
           __VA_ARGS__, &(rows))

static void normalize(const struct model *m, CUdeviceptr gains, int rows, CUdeviceptr sampling)
{
    LAUNCH(m->gpu, m->kernels.normalize, rows, 1, m->row_threads, &m->normed, &m->residual, &gains,
           &sampling);
}

static void launch_layer(const struct model *m, int index, int rows, int table_size)
{
    const struct config *config = m->config;
    const struct layer *layer = &m->weights.layers[m->share->first_layer + index];
    CUdeviceptr keys = m->kv[2 * index], values = m->kv[2 * index + 1];
    CUdeviceptr tables = m->batch + offsetof(struct upload, tables);
    int q_size = config->heads * config->head_size, kv_size = config->kv_heads * config->head_size;

    normalize(m, layer->attention_norm, rows, 0);
    PROJECT(m, qkv, q_size + 2 * kv_size, rows, &m->queries, &keys, &values, &m->normed,
            &layer->query, &layer->key, &layer->value, &m->rotations, &m->batch);
    LAUNCH(m->gpu, m->kernels.attend, config->heads, rows, m->attend_threads, &m->queries,
           &m->scores, &keys, &values, &m->batch, &tables, &table_size);
    PROJECT(m, residual, config->hidden, rows, &m->residual, &m->queries, &layer->output, &q_size);

    normalize(m, layer->mlp_norm, rows, 0);
    PROJECT(m, gated, 2 * config->intermediate, rows, &m->inner, &m->normed, &layer->gate,
            &layer->up);
    PROJECT(m, residual, config->hidden, rows, &m->residual, &m->inner, &layer->down,
            &config->intermediate);
}

/* A run of `generated`. */
struct entries {
    int first, count;
};

static struct entries sampled_entries(const struct batch *batch)
{
    int first = INT_MAX, end = 0;
    for (int i = 0; i < batch->sample_count; i++) {
        first = MIN(first, batch->samples[i].entry);
        end = MAX(end, batch->samples[i].entry + 1);
    }
    return (struct entries){first, MAX(0, end - first)};
}

static void launch_sampling(const struct model *m, const struct batch *batch,
                            struct sampling sampling)
{
    int samples = batch->sample_count;
    if (share_is_last(m->share)) {
        normalize(m, m->weights.final_norm, samples, m->batch);
        PROJECT(m, logits, m->config->vocabulary, samples, &m->logits, &m->normed,
                &m->weights.logits, &m->batch, &sampling.seed, &sampling.temperature);
        LAUNCH(m->gpu, m->kernels.pick, samples, 1, m->row_threads, &m->generated, &m->logits,
               &m->batch);
    }
    struct entries entries = sampled_entries(batch);
    pipeline_spread_from_last(&m->pipeline, m->generated + sizeof(int) * entries.first,
                              sizeof(int) * entries.count);
}

void model_launch(struct model *model, const struct scheduler *scheduler, const struct batch *batch,
                  struct sampling sampling)
{
    size_t size = upload_size(scheduler);
    model->upload->batch = *batch;
    memcpy(model->upload->tables, scheduler->tables, size - sizeof(struct upload));
    CHECK(cuMemcpyHtoDAsync(model->batch, model->upload, size, model->gpu->stream));

    size_t residual_size = sizeof(float) * batch->row_count * model->config->hidden;
    if (share_is_first(model->share))
        LAUNCH(model->gpu, model->kernels.embed, batch->row_count, 1, model->row_threads,
               &model->residual, &model->weights.embeddings, &model->batch);
    pipeline_receive(&model->pipeline, model->residual, residual_size);
    for (int layer = 0; layer < model->share->layers; layer++)
        launch_layer(model, layer, batch->row_count, scheduler->table_size);
    pipeline_pass_on(&model->pipeline, model->residual, residual_size);
    if (batch->sample_count > 0)
        launch_sampling(model, batch, sampling);
}

void model_fetch_tokens(struct model *model, struct scheduler *scheduler, const struct batch *batch)
{
    struct entries all = {0, scheduler->token_limit * scheduler->request_count};
    struct entries entries = batch ? sampled_entries(batch) : all;
    if (entries.count > 0)
        CHECK(cuMemcpyDtoHAsync(model->download + entries.first,
                                model->generated + sizeof(int) * entries.first,
                                sizeof(int) * entries.count, model->gpu->stream));
    CHECK(cuStreamSynchronize(model->gpu->stream));
    for (int i = entries.first; i < entries.first + entries.count; i++)
        scheduler->generated[i] = model->download[i];
}
