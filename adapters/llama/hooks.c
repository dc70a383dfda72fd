/*
 * The functions of llama.cpp that the adapter stands in front of. Each passes its call on
 * unchanged. They act only on llama-server's main context, which the server uses from one thread.
 */
#include "cells.h"
#include "conversations.h"
#include "gate.h"
#include "identity.h"
#include "library.h"
#include "logging.h"
#include "report.h"
#include "restore.h"
#include "shelf.h"

#define DECODE_FAILED (-3)
#define WINDOW_CACHE_ONLY 1

static struct {
    const struct llama_model *model; /* the last that was loaded while there was no context */
    struct llama_context *context;
    struct llama_memory_i *memory;
    bool is_set_up;
    bool kv_is_behind; /* a shift or a copy takes effect with the next decode */
} server;

static bool is_ours(const struct llama_context *context)
{
    return protecting && context == server.context;
}

static bool is_our_memory(const struct llama_memory_i *memory)
{
    return protecting && memory && memory == server.memory;
}

/* The server also loads a model without its weights, to measure it, and later a draft model. */
HOOK struct llama_model *llama_model_load_from_file(const char *path,
                                                    struct llama_model_params params)
{
    if (!protecting || server.context || params.no_alloc || params.vocab_only)
        return REAL(llama_model_load_from_file)(path, params);
    struct llama_model *model = identity_load_model(path, &params);
    server.model = model;
    return model;
}

HOOK struct llama_adapter_lora *llama_adapter_lora_init(struct llama_model *model, const char *path)
{
    return protecting && model == server.model ? identity_load_lora(model, path)
                                               : REAL(llama_adapter_lora_init)(model, path);
}

static bool can_handle(const struct llama_model *model, const struct llama_context *context)
{
    if (!REAL(llama_get_memory)(context))
        return give_up("its model has no KV cache");
    if (REAL(llama_model_is_recurrent)(model) || REAL(llama_model_is_hybrid)(model))
        return give_up("its model is recurrent, so its state cannot be logged token by token");
    uint32_t slots = REAL(llama_n_seq_max)(context);
    if (slots > SLOTS_MAX || slots >= REAL(llama_max_parallel_sequences)())
        return give_up("it has %u slots, which leaves the adapter no sequence of its own", slots);
    return true;
}

/* The window cache has room for each slot's window, and for one physical batch between them all. */
static uint32_t window_to_restore(const struct llama_model *model,
                                  const struct llama_context *context, bool is_full)
{
    uint32_t window = (uint32_t)REAL(llama_model_n_swa)(model);
    if (!window || is_full)
        return window ? UINT32_MAX : 0;
    return window + REAL(llama_n_ubatch)(context) / REAL(llama_n_seq_max)(context);
}

HOOK struct llama_context *llama_init_from_model(struct llama_model *model,
                                                 struct llama_context_params params)
{
    struct llama_context *context = REAL(llama_init_from_model)(model, params);
    if (protecting && context && !server.context && model == server.model &&
        can_handle(model, context)) {
        server.context = context;
        server.memory = REAL(llama_get_memory)(context);
        identity_add_context(model, context, &params);
        layout_begin(context, window_to_restore(model, context, params.swa_full));
    }
    return context;
}

static void log_everything(void)
{
    if (protecting && !server.kv_is_behind)
        log_tokens(1);
}

/* At a clean exit, and when an idle server goes to sleep. */
HOOK void llama_free(struct llama_context *context)
{
    if (context && context == server.context) {
        log_everything();
        log_close();
        server = (__typeof__(server)){0};
    }
    REAL(llama_free)(context);
}

HOOK int32_t llama_set_adapters_lora(struct llama_context *context,
                                     struct llama_adapter_lora **adapters, size_t count,
                                     float *scales)
{
    if (is_ours(context))
        identity_apply_loras(adapters, count, scales);
    return REAL(llama_set_adapters_lora)(context, adapters, count, scales);
}

HOOK int32_t llama_set_adapter_cvec(struct llama_context *context, const float *data, size_t length,
                                    int32_t width, int32_t first_layer, int32_t last_layer)
{
    if (is_ours(context) && data) {
        int32_t shape[] = {width, first_layer, last_layer};
        digest_add(&identity.aspects[ASPECT_ADAPTERS], data, length * sizeof *data);
        DIGEST_ADD(&identity.aspects[ASPECT_ADAPTERS], shape);
    }
    return REAL(llama_set_adapter_cvec)(context, data, length, width, first_layer, last_layer);
}

/* The server tries its context out before it serves, which leaves a sample of the KV's layout. */
static void set_up(void)
{
    static bool has_served;
    server.is_set_up = true;
    if (!layout_learn())
        return;
    identity_finish(layout.digest);
    if (protecting && has_served)
        shelf_open();
    else if (protecting)
        gate_close((int32_t)REAL(llama_n_seq_max)(server.context));
    has_served = true;
}

HOOK int32_t llama_decode(struct llama_context *context, struct llama_batch batch)
{
    if (!is_ours(context))
        return REAL(llama_decode)(context, batch);
    bool is_from_slots = batch.token && batch.pos && batch.seq_id;
    if (is_from_slots && !restore_check_loras(context, &batch))
        return DECODE_FAILED;
    int32_t status = REAL(llama_decode)(context, batch);
    if (status != 0)
        return status;
    server.kv_is_behind = false;
    if (!server.is_set_up) {
        set_up();
    } else if (is_from_slots) {
        conversations_extend(&batch, active_loras);
        log_tokens(BATCH_TOKENS);
    }
    return status;
}

static void note_removal(const struct llama_memory_i *memory, int32_t slot, int32_t first,
                         int32_t end)
{
    if (!is_our_memory(memory))
        return;
    conversations_remove(slot, first, end);
    log_endings();
}

HOOK void llama_memory_clear(struct llama_memory_i *memory, bool data)
{
    REAL(llama_memory_clear)(memory, data);
    note_removal(memory, -1, -1, -1);
}

HOOK bool llama_memory_seq_rm(struct llama_memory_i *memory, int32_t slot, int32_t first,
                              int32_t end)
{
    bool removed = REAL(llama_memory_seq_rm)(memory, slot, first, end);
    if (removed)
        note_removal(memory, slot, first, end);
    return removed;
}

HOOK void llama_memory_seq_div(struct llama_memory_i *memory, int32_t slot, int32_t first,
                               int32_t end, int divisor)
{
    REAL(llama_memory_seq_div)(memory, slot, first, end, divisor);
    note_removal(memory, slot, -1, -1);
}

HOOK void llama_memory_seq_add(struct llama_memory_i *memory, int32_t slot, int32_t first,
                               int32_t end, int32_t distance)
{
    REAL(llama_memory_seq_add)(memory, slot, first, end, distance);
    if (is_our_memory(memory)) {
        conversations_move(slot, first, end, distance);
        server.kv_is_behind = true;
    }
}

HOOK void llama_memory_seq_cp(struct llama_memory_i *memory, int32_t from, int32_t to,
                              int32_t first, int32_t end)
{
    REAL(llama_memory_seq_cp)(memory, from, to, first, end);
    if (is_our_memory(memory)) {
        conversations_copy(from, to, first, end);
        server.kv_is_behind = true;
    }
}

/*
 * These two move a slot to the server's prompt cache, and back. With flags they roll the window
 * cache back to a state of the same tokens.
 */
HOOK size_t llama_state_seq_get_data_ext(struct llama_context *context, uint8_t *saved, size_t size,
                                         int32_t slot, uint32_t flags)
{
    size_t length = REAL(llama_state_seq_get_data_ext)(context, saved, size, slot, flags);
    if (is_ours(context) && length && !flags) {
        log_everything();
        conversations_park(slot, saved, length);
    }
    return length;
}

HOOK size_t llama_state_seq_set_data_ext(struct llama_context *context, const uint8_t *saved,
                                         size_t size, int32_t slot, uint32_t flags)
{
    size_t length = REAL(llama_state_seq_set_data_ext)(context, saved, size, slot, flags);
    bool is_roll_back = layout.window && flags == WINDOW_CACHE_ONLY && length;
    if (is_ours(context) && !is_roll_back)
        conversations_unpark(slot, saved, length);
    return length;
}

HOOK size_t llama_state_seq_load_file(struct llama_context *context, const char *path, int32_t slot,
                                      int32_t *tokens, size_t capacity, size_t *count)
{
    if (context == server.context && gate_has_asked_for(path, slot)) {
        *count = restore_slot(context, slot, tokens, capacity);
        return shelf_entry_offset((uint32_t)*count);
    }
    size_t length = REAL(llama_state_seq_load_file)(context, path, slot, tokens, capacity, count);
    /* Nothing tells what model a user's own file is from, so none of it is logged. */
    if (is_ours(context))
        note_removal(server.memory, slot, -1, -1);
    return length;
}

HOOK void ggml_backend_tensor_get(const struct ggml_tensor *tensor, void *data, size_t offset,
                                  size_t size)
{
    uint8_t *to = data;
    cells_narrow(&to, &offset, &size);
    REAL(ggml_backend_tensor_get)(tensor, to, offset, size);
}
