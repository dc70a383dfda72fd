#include "tests/llm/folder.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "examples/llm/allocation.h"
#include "examples/llm/files.h"
#include "tests/support/support.h"

const struct config small_model = {.vocabulary = TOKEN_COUNT + 1,
                                   .hidden = 264,
                                   .intermediate = 40,
                                   .layers = 2,
                                   .heads = 4,
                                   .kv_heads = 2,
                                   .head_size = 24,
                                   .weight_dtype = DTYPE_F16};

const char *folder_file(const char *file)
{
    char name[128];
    snprintf(name, sizeof name, "model/%s", file);
    return scratch_path(name);
}

static void write_json(const char *file, json_t *json)
{
    ck_assert_int_eq(json_dump_file(json, folder_file(file), 0), 0);
    json_decref(json);
}

void folder_edit(const char *file, const char *old, const char *new)
{
    struct mapping text = map_file(folder_file(""), file);
    const char *found = memmem(text.bytes, text.size, old, strlen(old));
    ck_assert_msg(found, "%s lacks %s", file, old);
    size_t before = (size_t)(found - text.bytes);
    FILE *edited = fopen(folder_file("edited"), "w");
    fwrite(text.bytes, 1, before, edited);
    fputs(new, edited);
    fwrite(found + strlen(old), 1, text.size - before - strlen(old), edited);
    ck_assert_int_eq(fclose(edited), 0);
    unmap_file(&text);
    ck_assert_int_eq(rename(folder_file("edited"), folder_file(file)), 0);
}

/* Seven bits, never zero, scaled by a power of two that keeps a product's spread near 1. */
static double weight_of(uint64_t seed, bool is_gain, int columns, size_t index)
{
    seed += index;
    double odd = (double)(test_random(&seed) % 64 * 2 + 1);
    return is_gain ? (odd + 64) / 128 : ldexp(odd - 64, -5 - ilogb(columns) / 2);
}

double folder_weight(const char *tensor, int columns, size_t index)
{
    return weight_of(XXH3_64bits(tensor, strlen(tensor)), strstr(tensor, "norm"), columns, index);
}

static uint16_t narrow(float value, enum dtype dtype)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == DTYPE_BF16)
        return (uint16_t)(bits >> 16);
    return (uint16_t)((bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112u << 23)) >> 13);
}

struct writer {
    enum dtype dtype;
    json_t *shards; /* NULL for a single file */
    json_t *header;
    uint16_t *data;
    size_t count;
};

static void write_safetensors(struct writer *writer, const char *name)
{
    char *header = json_dumps(writer->header, 0);
    uint64_t length = strlen(header);
    FILE *file = fopen(folder_file(name), "w");
    fwrite(&length, sizeof length, 1, file);
    fputs(header, file);
    fwrite(writer->data, 2, writer->count, file);
    ck_assert_int_eq(fclose(file), 0);
    free(header);
    json_object_clear(writer->header);
    writer->count = 0;
}

static void add_tensor(struct writer *writer, int layer, const char *part, int rows, int columns)
{
    char *name = layer < 0 ? format_text("%s.weight", part)
                           : format_text("model.layers.%d.%s.weight", layer, part);
    size_t start = writer->count, count = (size_t)(rows ? rows : 1) * columns;
    writer->count += count;
    writer->data = reallocate(writer->data, writer->count, 2);
    for (size_t i = 0; i < count; i++)
        writer->data[start + i] = narrow((float)folder_weight(name, columns, i), writer->dtype);
    json_t *shape = rows ? json_pack("[ii]", rows, columns) : json_pack("[i]", columns);
    json_object_set_new(writer->header, name,
                        json_pack("{ss so s[ii]}", "dtype", dtype_names[writer->dtype], "shape",
                                  shape, "data_offsets", 2 * (int)start, 2 * (int)writer->count));
    if (writer->shards) {
        json_t *shard = json_sprintf("%zu.safetensors", json_object_size(writer->shards));
        json_object_set_new(writer->shards, name, shard);
        write_safetensors(writer, json_string_value(shard));
    }
    free(name);
}

static void write_weights(const struct config *c, int sharded)
{
    struct writer writer = {c->weight_dtype, sharded ? json_object() : NULL, json_object(), NULL,
                            0};
    add_tensor(&writer, -1, "model.embed_tokens", c->vocabulary, c->hidden);
    add_tensor(&writer, -1, "model.norm", 0, c->hidden);
    if (!c->tied)
        add_tensor(&writer, -1, "lm_head", c->vocabulary, c->hidden);
    for (int layer = 0; layer < c->layers; layer++) {
        add_tensor(&writer, layer, "input_layernorm", 0, c->hidden);
        add_tensor(&writer, layer, "post_attention_layernorm", 0, c->hidden);
        add_tensor(&writer, layer, "mlp.down_proj", c->hidden, c->intermediate);
        add_tensor(&writer, layer, "mlp.gate_proj", c->intermediate, c->hidden);
        add_tensor(&writer, layer, "mlp.up_proj", c->intermediate, c->hidden);
        add_tensor(&writer, layer, "self_attn.k_proj", c->kv_heads * c->head_size, c->hidden);
        add_tensor(&writer, layer, "self_attn.o_proj", c->hidden, c->heads * c->head_size);
        add_tensor(&writer, layer, "self_attn.q_proj", c->heads * c->head_size, c->hidden);
        add_tensor(&writer, layer, "self_attn.v_proj", c->kv_heads * c->head_size, c->hidden);
    }
    if (sharded)
        write_json("model.safetensors.index.json", json_pack("{so}", "weight_map", writer.shards));
    else
        write_safetensors(&writer, "model.safetensors");
    json_decref(writer.header);
    free(writer.data);
}

static void write_tokenizer(void)
{
    json_t *vocabulary =
        json_pack("{si si si si si si si si}", "Ġ", ' ', "Ċ", '\n', "bc", TOKEN_BC, "ab", TOKEN_AB,
                  "Ġa", TOKEN_SPACE_A, "12", TOKEN_12, "Ã", TOKEN_C3, "©", TOKEN_A9);
    for (char letter[2] = "!"; *letter <= '~'; (*letter)++)
        json_object_set_new(vocabulary, letter, json_integer(*letter));
    json_t *model = json_pack("{ss sb so s[s[ss]ss]}", "type", "BPE", "byte_fallback", 0, "vocab",
                              vocabulary, "merges", "b c", "a", "b", "Ġ a", "1 2");
    json_t *stages =
        json_pack("{ss s[{ss sb} {ss sb}]}", "type", "Sequence", "pretokenizers", "type", "Digits",
                  "individual_digits", 1, "type", "ByteLevel", "add_prefix_space", 0);
    json_t *added =
        json_pack("[{si ss sb} {si ss sb}]", "id", TOKEN_START, "content", "<|im_start|>",
                  "special", 1, "id", TOKEN_END, "content", "<|im_end|>", "special", 1);
    write_json("tokenizer.json",
               json_pack("{sn sn so so so}", "normalizer", "post_processor", "model", model,
                         "pre_tokenizer", stages, "added_tokens", added));
    write_json("tokenizer_config.json",
               json_pack("{ss}", "chat_template",
                         "{{ '<|im_start|>system\\nHi<|im_end|>\\n' }}{% for m in messages %}"
                         "{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
                         "{% endfor %}"));
}

const char *folder_write(const struct config *c, int sharded)
{
    static char folder[256];
    snprintf(folder, sizeof folder, "%s", folder_file(""));
    mkdir(folder, 0700);
    write_json("config.json",
               json_pack("{ss ss si si si si si si si si sb sf si sn sn}", "model_type", "llama",
                         "hidden_act", "silu", "vocab_size", c->vocabulary, "hidden_size",
                         c->hidden, "intermediate_size", c->intermediate, "num_hidden_layers",
                         c->layers, "num_attention_heads", c->heads, "num_key_value_heads",
                         c->kv_heads, "head_dim", c->head_size, "max_position_embeddings", 128,
                         "tie_word_embeddings", c->tied, "rms_norm_eps", 1e-3, "rope_theta", 500,
                         "rope_scaling", "eos_token_id"));
    write_weights(c, sharded);
    write_tokenizer();
    return folder;
}
