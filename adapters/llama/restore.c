#include "restore.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cells.h"
#include "conversations.h"
#include "library.h"
#include "report.h"
#include "shelf.h"

static struct {
    struct {
        struct leftover *leftover;
        uint32_t count;
    } slots[SLOTS_MAX];
    const char *difference; /* of the first conversation that was passed over */
    uint32_t restored_slots, restored_tokens;
} plan;

static const char *difference(const struct heading *heading)
{
    const char *phrase = identity_difference(&heading->identity);
    const struct digest *loras = identity_default_loras();
    if (!phrase && loras && !digest_equal(*loras, heading->loras))
        return "other LoRA scales than those that the server starts with";
    return phrase;
}

static uint32_t entries_in(const struct leftover *leftover)
{
    return (uint32_t)(leftover->bytes / layout.entry_bytes);
}

/* Its own, if this server has it and it is free. */
static int32_t choose_slot(int64_t own, int32_t slot_count)
{
    if (own >= 0 && own < slot_count && !plan.slots[own].leftover)
        return (int32_t)own;
    int32_t slot = slot_count - 1;
    while (slot >= 0 && plan.slots[slot].leftover)
        slot--;
    return slot;
}

/* The context may be smaller than it was, and a prefix is as good as the whole. */
static void make_plan(int32_t slot_count, uint32_t slot_room, uint32_t room)
{
    for (size_t i = 0; i < shelf.leftover_count; i++) {
        struct leftover *leftover = &shelf.leftovers[i];
        if (leftover->is_damaged)
            continue;
        const char *differs = difference(&leftover->heading);
        if (!plan.difference)
            plan.difference = differs;
        uint32_t count = at_most(entries_in(leftover), at_most(slot_room, room));
        int32_t slot = choose_slot(leftover->heading.slot, slot_count);
        if (differs || !count || slot < 0)
            continue;
        plan.slots[slot].leftover = leftover;
        plan.slots[slot].count = count;
        room -= count;
    }
}

static bool read_sequence(struct leftover *leftover, struct sequence *sequence, int32_t *tokens)
{
    uint32_t piece = shelf_piece_entries(), end = sequence->sections[FULL_CACHE].cells;
    uint8_t *entries = allocated(calloc(piece, layout.entry_bytes));
    bool read = entries;
    for (uint32_t first = 0; read && first < end; first += piece) {
        uint32_t count = at_most(end - first, piece);
        read =
            shelf_read(leftover, shelf_entry_offset(first), entries, count * layout.entry_bytes) &&
            cells_fill(sequence, first, count, entries);
        for (uint32_t i = 0; read && i < count; i++)
            memcpy(&tokens[first + i], entries + i * layout.entry_bytes, sizeof *tokens);
    }
    free(entries);
    return read;
}

/*
 * Takes the marks off the tokens, and leaves out of the window cache what had left it. The server
 * sees when the rest is too little, unless it counts on every position: then the slot ends there.
 */
static void fit_window(int32_t *tokens, uint32_t *count, uint32_t *windowed)
{
    for (uint32_t i = 0; i < *count; i++) {
        if (!(tokens[i] & LEFT_WINDOW))
            continue;
        tokens[i] &= INT32_MAX;
        if (layout.window == UINT32_MAX)
            *count = *windowed = i;
        else
            *windowed = at_most(*windowed, *count - i - 1);
    }
}

/* Returns how many of the tokens it has put into the slot. */
static uint32_t load(struct leftover *leftover, int32_t slot, int32_t *tokens, uint32_t count)
{
    uint32_t windowed = at_most(count, layout.window), tried;
    struct sequence sequence = {0};
    bool loaded;
    do {
        sequence_unmap(&sequence);
        tried = windowed;
        loaded =
            cells_begin(&sequence, count, windowed) && read_sequence(leftover, &sequence, tokens);
        if (loaded)
            fit_window(tokens, &count, &windowed);
        loaded = loaded && (windowed || !layout.window);
    } while (loaded && windowed != tried);
    if (loaded && !cells_load(&sequence, slot)) {
        say("slot %d starts cold: llama.cpp did not take its %" PRIu32 " tokens", slot, count);
        loaded = false;
    }
    sequence_unmap(&sequence);
    return loaded ? count : 0;
}

static void resume(struct leftover *leftover, int32_t slot, const int32_t *tokens, uint32_t count)
{
    struct conversation *conversation =
        conversation_begin(slot, tokens, count, leftover->heading.loras);
    if (!conversation)
        return;
    leftover->is_resumed = conversation->is_restored = true;
    conversation->serial = leftover->serial;
    conversation->sealed = conversation->sent =
        (struct stored){.exists = true,
                        .evictable = true, /* for all we know */
                        .slot = (int32_t)leftover->heading.slot,
                        .length = entries_in(leftover),
                        .valid = count};
    plan.restored_slots++;
    plan.restored_tokens += count;
}

static void report(void)
{
    if (plan.restored_slots)
        say("restored %" PRIu32 " tokens to %" PRIu32 " of llama-server's slots",
            plan.restored_tokens, plan.restored_slots);
    else if (plan.difference && !shelf.was_damaged)
        say("llama-server starts cold: the store's conversations were computed with %s",
            plan.difference);
    else if (!shelf.was_damaged)
        say("llama-server is protected, and has nothing to restore");
}

uint32_t restore_slot(struct llama_context *context, int32_t slot, int32_t *tokens, size_t capacity)
{
    int32_t slot_count = (int32_t)REAL(llama_n_seq_max)(context);
    if (slot == 0 && shelf_open())
        make_plan(slot_count, (uint32_t)capacity - 1, REAL(llama_n_ctx)(context));
    uint32_t count = plan.slots[slot].count;
    REAL(llama_memory_seq_rm)(REAL(llama_get_memory)(context), slot, -1, -1);
    conversations_remove(slot, -1, -1);
    count = protecting && count ? load(plan.slots[slot].leftover, slot, tokens, count) : 0;
    if (count)
        resume(plan.slots[slot].leftover, slot, tokens, count);
    if (protecting && slot == slot_count - 1)
        report();
    return count;
}

static bool decode_again(struct llama_context *context, struct conversation *conversation)
{
    int32_t slot = conversation->slot, count = (int32_t)conversation->count;
    int32_t batch_max = (int32_t)REAL(llama_n_batch)(context);
    struct llama_batch batch = {.pos = calloc(batch_max, sizeof *batch.pos),
                                .n_seq_id = calloc(batch_max, sizeof *batch.n_seq_id),
                                .seq_id = calloc(batch_max, sizeof *batch.seq_id),
                                .logits = calloc(batch_max, sizeof *batch.logits)};
    bool decoded = batch.pos && batch.n_seq_id && batch.seq_id && batch.logits;
    REAL(llama_memory_seq_rm)(REAL(llama_get_memory)(context), slot, -1, -1);
    for (int32_t first = 0; decoded && first < count; first += batch_max) {
        batch.n_tokens = count - first < batch_max ? count - first : batch_max;
        batch.token = conversation->tokens + first;
        for (int32_t i = 0; i < batch.n_tokens; i++) {
            batch.pos[i] = first + i;
            batch.n_seq_id[i] = 1;
            batch.seq_id[i] = &slot;
        }
        decoded = REAL(llama_decode)(context, batch) == 0;
    }
    free(batch.pos);
    free(batch.n_seq_id);
    free(batch.seq_id);
    free(batch.logits);
    conversation_begin(slot, conversation->tokens, decoded ? conversation->count : 0, active_loras);
    return decoded;
}

bool restore_check_loras(struct llama_context *context, const struct llama_batch *batch)
{
    for (int32_t i = 0; i < batch->n_tokens; i++) {
        struct conversation *conversation = conversation_in(batch->seq_id[i][0]);
        if (!conversation || !conversation->is_restored)
            continue;
        conversation->is_restored = false;
        if (digest_equal(conversation->loras, active_loras))
            continue;
        say("slot %d is computed again: it was restored for other LoRA scales", conversation->slot);
        if (!decode_again(context, conversation))
            return false;
    }
    return true;
}
