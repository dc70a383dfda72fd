#include "conversations.h"

#include <stdlib.h>
#include <string.h>

#include "report.h"

/* The server does not tell when its prompt cache lets one go. */
#define PARKED_MAX 1024

/* The end of a serialised sequence is the last layer's, and so depends on every token. */
#define TELLTALE_BYTES 4096

struct conversation *conversations;
static struct conversation *slots[SLOTS_MAX];

static bool is_slot(int32_t slot)
{
    return slot >= 0 && slot < SLOTS_MAX;
}

struct conversation *conversation_in(int32_t slot)
{
    return is_slot(slot) ? slots[slot] : NULL;
}

static void vacate(int32_t slot)
{
    if (!conversation_in(slot))
        return;
    slots[slot]->slot = ENDED;
    slots[slot] = NULL;
}

static void put_first(struct conversation *conversation)
{
    struct conversation **link = &conversations;
    while (*link && *link != conversation)
        link = &(*link)->next;
    if (*link)
        *link = conversation->next;
    conversation->next = conversations;
    conversations = conversation;
}

static void seat(struct conversation *conversation, int32_t slot)
{
    vacate(slot);
    conversation->slot = slot;
    slots[slot] = conversation;
    put_first(conversation);
}

static bool reserve(struct conversation *conversation, uint32_t count)
{
    if (count < conversation->capacity)
        return true;
    uint32_t capacity = count + count / 2 + 64;
    int32_t *tokens = allocated(reallocarray(conversation->tokens, capacity, sizeof *tokens));
    if (!tokens)
        return false;
    conversation->tokens = tokens;
    conversation->capacity = capacity;
    return true;
}

struct conversation *conversation_begin(int32_t slot, const int32_t *tokens, uint32_t count,
                                        struct digest loras)
{
    struct conversation *conversation =
        is_slot(slot) ? allocated(calloc(1, sizeof *conversation)) : NULL;
    if (!conversation || !reserve(conversation, count)) {
        free(conversation);
        return NULL;
    }
    if (count)
        memcpy(conversation->tokens, tokens, count * sizeof *tokens);
    conversation->count = count;
    conversation->loras = loras;
    seat(conversation, slot);
    return conversation;
}

uint32_t conversation_known(const struct conversation *conversation)
{
    uint32_t known = conversation->sent.valid;
    while (known < conversation->count && conversation->tokens[known] != HOLE)
        known++;
    return known;
}

void conversations_extend(const struct llama_batch *batch, struct digest loras)
{
    for (int32_t i = 0; i < batch->n_tokens; i++) {
        int32_t slot = batch->seq_id[i][0];
        struct conversation *conversation = conversation_in(slot);
        if (!conversation && batch->pos[i] == 0)
            conversation = conversation_begin(slot, NULL, 0, loras);
        if (conversation && (uint32_t)batch->pos[i] == conversation->count &&
            digest_equal(conversation->loras, loras) &&
            reserve(conversation, conversation->count + 1))
            conversation->tokens[conversation->count++] = batch->token[i];
    }
}

static void invalidate_from(struct conversation *conversation, uint32_t position)
{
    conversation->sealed.valid = at_most(conversation->sealed.valid, position);
    conversation->sent.valid = at_most(conversation->sent.valid, position);
}

static uint32_t range_first(const struct conversation *conversation, int32_t first)
{
    return first < 0 ? 0 : at_most((uint32_t)first, conversation->count);
}

static uint32_t range_end(const struct conversation *conversation, int32_t end)
{
    return end < 0 ? conversation->count : at_most((uint32_t)end, conversation->count);
}

static void trim(struct conversation *conversation)
{
    while (conversation->count && conversation->tokens[conversation->count - 1] == HOLE)
        conversation->count--;
    if (!conversation->count)
        vacate(conversation->slot);
}

static void remove_from(struct conversation *conversation, int32_t first, int32_t end)
{
    uint32_t from = range_first(conversation, first), to = range_end(conversation, end);
    if (from >= to)
        return;
    invalidate_from(conversation, from);
    while (from < to)
        conversation->tokens[from++] = HOLE;
    trim(conversation);
}

void conversations_remove(int32_t slot, int32_t first, int32_t end)
{
    for (int32_t i = 0; i < SLOTS_MAX; i++)
        if (slots[i] && (slot < 0 || slot == i))
            remove_from(slots[i], first, end);
}

/* The server only ever closes a gap. After any other move, what it touched is forgotten. */
void conversations_move(int32_t slot, int32_t first, int32_t end, int32_t distance)
{
    struct conversation *conversation = conversation_in(slot);
    if (!conversation || !distance)
        return;
    int32_t *tokens = conversation->tokens;
    int64_t start = first < 0 ? 0 : first, target = start + distance;
    bool closes_gap = distance < 0 && target >= 0;
    for (int64_t i = target; closes_gap && i < start && i < conversation->count; i++)
        closes_gap = tokens[i] == HOLE;
    if (!closes_gap) {
        remove_from(conversation, (int32_t)(distance < 0 ? target : start), -1);
        return;
    }
    for (int64_t i = start; i < range_end(conversation, end); i++) {
        tokens[i + distance] = tokens[i];
        tokens[i] = HOLE;
    }
    trim(conversation);
}

void conversations_copy(int32_t from, int32_t to, int32_t first, int32_t end)
{
    const struct conversation *source = conversation_in(from);
    if (from == to)
        return;
    if (source && first <= 0 && !conversation_in(to))
        conversation_begin(to, source->tokens, range_end(source, end), source->loras);
    else
        vacate(to);
}

static struct digest telltale(const uint8_t *saved, size_t size)
{
    struct digest digest = {0};
    size_t length = size < TELLTALE_BYTES ? size : TELLTALE_BYTES;
    DIGEST_ADD(&digest, size);
    digest_add(&digest, saved + size - length, length);
    return digest;
}

/* The object goes with the saved state. If the slot carries on, it is logged as a new one. */
void conversations_park(int32_t slot, const uint8_t *saved, size_t size)
{
    unsigned parked = 0;
    for (struct conversation *other = conversations; other; other = other->next)
        if (other->slot == PARKED && (other->parked_at == saved || ++parked >= PARKED_MAX))
            other->slot = ENDED;

    struct conversation *conversation = conversation_in(slot);
    if (!conversation)
        return;
    slots[slot] = NULL;
    conversation->slot = PARKED;
    conversation->parked_at = saved;
    conversation->parked_digest = telltale(saved, size);
    put_first(conversation);
    struct conversation *copy =
        conversation_begin(slot, conversation->tokens, conversation->count, conversation->loras);
    if (copy)
        copy->is_restored = conversation->is_restored;
}

void conversations_unpark(int32_t slot, const uint8_t *saved, size_t size)
{
    vacate(slot);
    for (struct conversation *parked = conversations; parked && is_slot(slot);
         parked = parked->next)
        if (parked->slot == PARKED && parked->parked_at == saved &&
            digest_equal(parked->parked_digest, telltale(saved, size))) {
            seat(parked, slot);
            return;
        }
}

void conversations_sweep(bool all)
{
    for (struct conversation **link = &conversations, *conversation; (conversation = *link);) {
        if (!all && (conversation->slot != ENDED || conversation->sealed.exists ||
                     conversation->sent.exists)) {
            link = &conversation->next;
            continue;
        }
        vacate(conversation->slot);
        *link = conversation->next;
        free(conversation->tokens);
        free(conversation);
    }
}
