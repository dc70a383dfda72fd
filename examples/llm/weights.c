#include "weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "allocation.h"
#include "messages.h"
#include "safetensors.h"

#define EMBEDDINGS "model.embed_tokens.weight"
#define ALIGNMENT 256

struct tensor {
    char name[64];
    CUdeviceptr *address;
    int rows, columns; /* a norm's vector has 0 rows */
    int layer;         /* or -1 */
    int seed;
};

struct tensor_list {
    struct tensor *tensors;
    int count;
};

static void add(struct tensor_list *list, int layer, const char *name, CUdeviceptr *address,
                int rows, int columns)
{
    list->tensors = reallocate(list->tensors, list->count + 1, sizeof *list->tensors);
    struct tensor *tensor = &list->tensors[list->count];
    *tensor = (struct tensor){.address = address,
                              .rows = rows,
                              .columns = columns,
                              .layer = layer,
                              .seed = list->count++};
    if (layer < 0)
        snprintf(tensor->name, sizeof tensor->name, "%s", name);
    else
        snprintf(tensor->name, sizeof tensor->name, "model.layers.%d.%s.weight", layer, name);
}

/* Starts `weights` afresh, and lists where each tensor's address belongs in it. */
static struct tensor_list list_tensors(struct weights *weights, const struct config *config)
{
    int hidden = config->hidden, inner = config->intermediate;
    int q_size = config->heads * config->head_size, kv_size = config->kv_heads * config->head_size;
    *weights = (struct weights){.layers = allocate(config->layers, sizeof *weights->layers)};
    struct tensor_list list = {0};
    add(&list, -1, EMBEDDINGS, &weights->embeddings, config->vocabulary, hidden);
    for (int i = 0; i < config->layers; i++) {
        struct layer *layer = &weights->layers[i];
        add(&list, i, "input_layernorm", &layer->attention_norm, 0, hidden);
        add(&list, i, "self_attn.q_proj", &layer->query, q_size, hidden);
        add(&list, i, "self_attn.k_proj", &layer->key, kv_size, hidden);
        add(&list, i, "self_attn.v_proj", &layer->value, kv_size, hidden);
        add(&list, i, "self_attn.o_proj", &layer->output, hidden, q_size);
        add(&list, i, "post_attention_layernorm", &layer->mlp_norm, 0, hidden);
        add(&list, i, "mlp.gate_proj", &layer->gate, inner, hidden);
        add(&list, i, "mlp.up_proj", &layer->up, inner, hidden);
        add(&list, i, "mlp.down_proj", &layer->down, hidden, inner);
    }
    add(&list, -1, "model.norm.weight", &weights->final_norm, 0, hidden);
    if (!config->tied)
        add(&list, -1, "lm_head.weight", &weights->logits, config->vocabulary, hidden);
    return list;
}

static void keep_share(struct tensor_list *list, const struct weights *weights,
                       const struct config *config, const struct share *share)
{
    int kept = 0;
    for (const struct tensor *t = list->tensors; t < list->tensors + list->count; t++) {
        bool is_needed = share_is_last(share);
        if (t->layer >= 0)
            is_needed =
                t->layer >= share->first_layer && t->layer < share->first_layer + share->layers;
        else if (t->address == &weights->embeddings)
            is_needed = share_is_first(share) || (share_is_last(share) && config->tied);
        if (is_needed)
            list->tensors[kept++] = *t;
    }
    list->count = kept;
}

static size_t element_count(const struct tensor *tensor)
{
    return (size_t)(tensor->rows ? tensor->rows : 1) * tensor->columns;
}

static CUdeviceptr place_tensors(const struct tensor_list *list, enum dtype dtype)
{
    size_t size = 0;
    for (int i = 0; i < list->count; i++) {
        *list->tensors[i].address = size;
        size += element_count(&list->tensors[i]) * dtype_size(dtype);
        size += -size % ALIGNMENT;
    }
    CUdeviceptr memory = gpu_allocate(size, "the weights");
    for (int i = 0; i < list->count; i++)
        *list->tensors[i].address += memory;
    return memory;
}

static void load(const struct tensor_list *list, const struct gpu *gpu, enum dtype dtype,
                 const char *folder, XXH3_state_t *digest)
{
    struct safetensors *files = safetensors_open(folder);
    for (const struct tensor *t = list->tensors; t < list->tensors + list->count; t++) {
        const void *bytes = safetensors_bytes(files, t->name, dtype, t->rows, t->columns);
        size_t size = element_count(t) * dtype_size(dtype);
        CHECK(cuMemcpyHtoDAsync(*t->address, bytes, size, gpu->stream));
        XXH3_128bits_update(digest, bytes, size);
        CHECK(cuStreamSynchronize(gpu->stream));
    }
    safetensors_close(files);
}

static void randomize(const struct tensor_list *list, const struct gpu *gpu)
{
    CUfunction kernel = gpu_kernel(gpu, "randomize");
    for (int i = 0; i < list->count; i++) {
        const struct tensor *tensor = &list->tensors[i];
        /* Each matrix doubles its input's spread. Attention is then sharp, and a wrong key or
         * value soon shows in the text. */
        float mean = tensor->rows ? 0 : 1;
        float deviation = tensor->rows ? 2 / sqrtf((float)tensor->columns) : 0.1f;
        int rows = tensor->rows ? tensor->rows : 1, columns = tensor->columns;
        LAUNCH(gpu, kernel, rows, 1, columns < 256 ? 8 : 256, tensor->address, &columns,
               &tensor->seed, &mean, &deviation);
    }
}

enum dtype weights_check(const char *folder, const struct config *config)
{
    struct weights unplaced;
    struct tensor_list list = list_tensors(&unplaced, config);
    struct safetensors *files = safetensors_open(folder);
    enum dtype dtype = safetensors_dtype(files, EMBEDDINGS);
    for (const struct tensor *t = list.tensors; t < list.tensors + list.count; t++)
        safetensors_bytes(files, t->name, dtype, t->rows, t->columns);
    safetensors_close(files);
    free(list.tensors);
    free(unplaced.layers);
    return dtype;
}

void weights_create(struct weights *weights, const struct gpu *gpu, const struct config *config,
                    const struct share *share, const char *folder)
{
    struct tensor_list list = list_tensors(weights, config);
    keep_share(&list, weights, config, share);
    weights->memory = place_tensors(&list, config->weight_dtype);
    if (config->tied)
        weights->logits = weights->embeddings;

    XXH3_state_t *digest = XXH3_createState();
    if (!digest)
        die("out of memory");
    XXH3_128bits_reset(digest);
    XXH3_128bits_update(digest, config, sizeof *config);
    if (folder)
        load(&list, gpu, config->weight_dtype, folder, digest);
    else
        randomize(&list, gpu);
    weights->digest = XXH3_128bits_digest(digest);
    XXH3_freeState(digest);
    free(list.tensors);
}

void weights_destroy(struct weights *weights)
{
    CHECK(cuMemFree(weights->memory));
    free(weights->layers);
}
