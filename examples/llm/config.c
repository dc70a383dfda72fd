#include "config.h"

#include <math.h>
#include <string.h>

#include "files.h"
#include "json.h"
#include "messages.h"

#define FILE_NAME "config.json"
#define LARGEST_SIZE (1 << 18)

const char *const dtype_names[DTYPE_COUNT] = {"BF16", "F16", "F32"};

/* Little arithmetic, but 6 KiB of KV for each token, as a real model has. */
static const struct config tiny = {
    .vocabulary = 256,
    .hidden = 32,
    .intermediate = 64,
    .layers = 3,
    .heads = 4,
    .kv_heads = 4,
    .head_size = 64,
    .context = 8192,
    .norm_epsilon = 1e-5f,
    .rope_theta = 10000,
    .weight_dtype = DTYPE_BF16,
    .kv_dtype = DTYPE_F32,
};

/* Eight of SmolLM2-135M's layers: on softgpu, a step takes as long as a served model's on a GPU. */
static const struct config small = {
    .vocabulary = 256,
    .hidden = 576,
    .intermediate = 1536,
    .layers = 8,
    .heads = 9,
    .kv_heads = 3,
    .head_size = 64,
    .context = 8192,
    .norm_epsilon = 1e-5f,
    .rope_theta = 100000,
    .weight_dtype = DTYPE_BF16,
    .kv_dtype = DTYPE_F32,
};

/* Llama 3.1 8B, with its KV in 16 bits, as it is served. */
static const struct config llama_8b = {
    .vocabulary = 128256,
    .hidden = 4096,
    .intermediate = 14336,
    .layers = 32,
    .heads = 32,
    .kv_heads = 8,
    .head_size = 128,
    .context = 131072,
    .norm_epsilon = 1e-5f,
    .rope_theta = 500000,
    .rope_scaling = {.factor = 8, .low = 1, .high = 4, .context = 8192},
    .weight_dtype = DTYPE_BF16,
    .kv_dtype = DTYPE_BF16,
};

const struct config *config_preset(const char *name)
{
    if (strcmp(name, "tiny") == 0)
        return &tiny;
    return strcmp(name, "small") == 0 ? &small : strcmp(name, "8b") == 0 ? &llama_8b : NULL;
}

/* In the next two, a `fallback` of 0 means that the setting is required. */
static int read_size(const json_t *json, const char *key, int fallback, int multiple, int most)
{
    const json_t *value = member(json, key);
    int size = fallback;
    if (value ? !read_integer(value, 1, most, &size) : size < 1 || size > most)
        die(FILE_NAME ": %s must be a whole number from 1 to %d", key, most);
    if (size % multiple != 0)
        die(FILE_NAME ": %s %d is not supported, only multiples of %d", key, size, multiple);
    return size;
}

static float read_positive(const json_t *json, const char *key, float fallback)
{
    float number = member(json, key) ? (float)json_number_value(member(json, key)) : fallback;
    if (number <= 0 || isinf(number))
        die(FILE_NAME ": %s must be a positive number", key);
    return number;
}

static void read_shapes(struct config *config, const json_t *json)
{
    config->vocabulary = read_size(json, "vocab_size", 0, 1, LARGEST_SIZE);
    config->hidden = read_size(json, "hidden_size", 0, 8, LARGEST_SIZE);
    config->intermediate = read_size(json, "intermediate_size", 0, 8, LARGEST_SIZE);
    config->layers = read_size(json, "num_hidden_layers", 0, 1, 256);
    config->heads = read_size(json, "num_attention_heads", 0, 1, 256);
    config->kv_heads = read_size(json, "num_key_value_heads", config->heads, 1, 256);
    config->head_size = read_size(json, "head_dim", config->hidden / config->heads, 8, 256);
    config->context = read_size(json, "max_position_embeddings", 2048, 1, MAX_CONTEXT);
    if (config->heads % config->kv_heads != 0)
        die(FILE_NAME ": num_key_value_heads must divide num_attention_heads");
}

static void read_rope(struct config *config, const json_t *json)
{
    /* Transformers 5 writes both rope_theta and rope_scaling into rope_parameters. */
    const json_t *rope = member(json, "rope_scaling");
    if (!rope)
        rope = member(json, "rope_parameters");
    config->rope_theta =
        read_positive(rope, "rope_theta", read_positive(json, "rope_theta", 10000));
    if (read_positive(rope, "partial_rotary_factor",
                      read_positive(json, "partial_rotary_factor", 1)) != 1)
        die(FILE_NAME ": partial_rotary_factor is not supported");

    const char *key = member(rope, "rope_type") ? "rope_type" : "type";
    if (!member(rope, key) || strcmp(member_text(rope, key), "default") == 0)
        return;
    require_text(FILE_NAME ": rope_scaling", rope, key, "llama3");
    config->rope_scaling.factor = read_positive(rope, "factor", 0);
    config->rope_scaling.low = read_positive(rope, "low_freq_factor", 0);
    config->rope_scaling.high = read_positive(rope, "high_freq_factor", 0);
    config->rope_scaling.context = read_positive(rope, "original_max_position_embeddings", 0);
    if (config->rope_scaling.high <= config->rope_scaling.low)
        die(FILE_NAME ": high_freq_factor must exceed low_freq_factor");
}

static void read_stop_tokens(struct config *config, const char *folder)
{
    const char *name =
        file_exists(folder, "generation_config.json") ? "generation_config.json" : FILE_NAME;
    json_t *json = read_json(folder, name);
    const json_t *stops = member(json, "eos_token_id");
    size_t count = json_is_array(stops) ? json_array_size(stops) : stops != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = json_is_array(stops) ? json_array_get(stops, i) : stops;
        if (i == MAX_STOP_TOKENS ||
            !read_integer(stop, 0, config->vocabulary - 1, &config->stop_tokens[i]))
            die("%s: eos_token_id must be up to %d of the model's tokens", name, MAX_STOP_TOKENS);
    }
    config->stop_count = (int)count;
    json_decref(json);
}

struct config config_read(const char *folder)
{
    json_t *json = read_json(folder, FILE_NAME);
    require_text(FILE_NAME, json, "model_type", "llama");
    if (member(json, "hidden_act"))
        require_text(FILE_NAME, json, "hidden_act", "silu");
    require_unset(FILE_NAME, json, "attention_bias");
    require_unset(FILE_NAME, json, "mlp_bias");
    require_unset(FILE_NAME, json, "quantization_config");

    /* Unrounded keys and values keep the tokens those of a float32 reference. */
    struct config config = {.kv_dtype = DTYPE_F32};
    read_shapes(&config, json);
    read_rope(&config, json);
    read_stop_tokens(&config, folder);
    config.tied = json_is_true(member(json, "tie_word_embeddings"));
    config.norm_epsilon = read_positive(json, "rms_norm_eps", 1e-6f);
    json_decref(json);
    return config;
}

float config_rope_frequency(const struct config *config, int pair)
{
    float frequency = 1 / powf(config->rope_theta, 2.0f * (float)pair / (float)config->head_size);
    if (config->rope_scaling.factor == 0)
        return frequency;
    /* Pairs that turn slowly are slowed by `factor`, fast ones are kept, and the rest blend. */
    float turns = config->rope_scaling.context * frequency / (2 * (float)M_PI);
    float low = config->rope_scaling.low, high = config->rope_scaling.high;
    float kept = fminf(fmaxf((turns - low) / (high - low), 0), 1);
    return frequency * (kept + (1 - kept) / config->rope_scaling.factor);
}
