/* The shapes and constants of a Llama model: from config.json, or a preset. */
#ifndef LLM_CONFIG_H
#define LLM_CONFIG_H

#include <stddef.h>

#define MAX_CONTEXT (1 << 20)
#define MAX_STOP_TOKENS 8

enum dtype {
    DTYPE_BF16,
    DTYPE_F16,
    DTYPE_F32,
    DTYPE_COUNT
};

/* As safetensors spells them, and as kernels.cu names its types. */
extern const char *const dtype_names[DTYPE_COUNT];

static inline size_t dtype_size(enum dtype dtype)
{
    return dtype == DTYPE_F32 ? 4 : 2;
}

/* No pointers and no padding, so that its bytes can be hashed. */
struct config {
    int vocabulary, hidden, intermediate, layers, heads, kv_heads, head_size, context;
    int tied; /* the embeddings also make the logits */
    float norm_epsilon;
    float rope_theta;
    struct {
        float factor; /* 0: none */
        float low, high, context;
    } rope_scaling; /* Llama 3's */
    int stop_count, stop_tokens[MAX_STOP_TOKENS];
    enum dtype weight_dtype, kv_dtype;
};

/* NULL if there is none of that name. */
const struct config *config_preset(const char *name);

/* Reads all but weight_dtype, which the weights themselves tell. */
struct config config_read(const char *folder);

/* The angle by which a head's `pair`th pair of numbers turns from one position to the next. */
float config_rope_frequency(const struct config *config, int pair);

/* The bytes of one token's keys, or its values, in one layer. */
static inline size_t config_kv_row_bytes(const struct config *config)
{
    return (size_t)config->kv_heads * config->head_size * dtype_size(config->kv_dtype);
}

#endif
