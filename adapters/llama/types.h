/* llama.cpp's types, as of b9222. tests/llama/test_declarations.py holds them against llama.h. */
#ifndef LLAMA_ADAPTER_TYPES_H
#define LLAMA_ADAPTER_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ggml_tensor;
struct llama_adapter_lora;
struct llama_context;
struct llama_memory_i;
struct llama_model;

struct llama_batch {
    int32_t n_tokens;
    int32_t *token;
    float *embd;
    int32_t *pos, *n_seq_id, **seq_id;
    int8_t *logits;
};

struct llama_model_kv_override {
    enum {
        LLAMA_KV_OVERRIDE_TYPE_INT,
        LLAMA_KV_OVERRIDE_TYPE_FLOAT,
        LLAMA_KV_OVERRIDE_TYPE_BOOL,
        LLAMA_KV_OVERRIDE_TYPE_STR
    } tag;
    char key[128];
    union {
        int64_t val_i64;
        bool val_bool;
        char val_str[128];
    };
};

/*
 * These two are passed by value, and grow from release to release. The spare bytes let a hook pass
 * on all of one that it does not understand.
 */
#define SPARE_BYTES 256

struct llama_model_params {
    const void *devices, *tensor_buft_overrides;
    int32_t n_gpu_layers, split_mode, main_gpu;
    const void *tensor_split, *progress_callback, *progress_callback_user_data;
    const struct llama_model_kv_override *kv_overrides;
    bool vocab_only, use_mmap, use_direct_io, use_mlock, check_tensors, use_extra_bufts, no_host;
    bool no_alloc;
    char spare[SPARE_BYTES];
};

struct llama_context_params {
    uint32_t n_ctx, n_batch, n_ubatch, n_seq_max, n_rs_seq;
    int32_t n_threads, n_threads_batch, ctx_type;
    int32_t rope_scaling_type, pooling_type, attention_type, flash_attn_type;
    float rope_freq_base, rope_freq_scale;
    float yarn_ext_factor, yarn_attn_factor, yarn_beta_fast, yarn_beta_slow;
    uint32_t yarn_orig_ctx;
    float defrag_thold;
    const void *cb_eval, *cb_eval_user_data;
    int32_t type_k, type_v;
    const void *abort_callback, *abort_callback_data;
    bool embeddings, offload_kqv, no_perf, op_offload, swa_full, kv_unified;
    char spare[SPARE_BYTES];
};

#endif
