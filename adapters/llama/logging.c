#include "logging.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cells.h"
#include "conversations.h"
#include "report.h"
#include "shelf.h"

/* How long a slow disk may hold the server up. After that the store lags instead. */
#define PATIENCE_MS 100

#define FIRST_PAUSE_MS 2
#define LONGEST_PAUSE_MS 2000

/* No more can be restored than there are slots. A few others are spared being logged again. */
#define PARKED_OBJECTS_MAX 16

static struct {
    concordia_ticket ticket;
    bool has_changes, has_entries, in_flight, is_overdue;
    int64_t pause_ms, resume_at_ms;
    unsigned failures; /* since entries were last sealed */
} writer;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The runtime has said what went wrong. All since the last seal will be sent again. */
static bool fall_back(void)
{
    if (concordia_acknowledge(shelf.store, NULL))
        return give_up("%s", concordia_error());
    for (struct conversation *each = conversations; each; each = each->next)
        each->sent = each->sealed;
    writer.has_changes = writer.has_entries = false;
    writer.pause_ms = writer.failures++ ? 2 * writer.pause_ms : FIRST_PAUSE_MS;
    if (writer.pause_ms > LONGEST_PAUSE_MS)
        writer.pause_ms = LONGEST_PAUSE_MS;
    writer.resume_at_ms = now_ms() + writer.pause_ms;
    return false;
}

/* True once no commit is in flight, and the last was sealed. */
static bool settle(void)
{
    if (!writer.in_flight)
        return true;
    int status = concordia_wait(shelf.store, writer.ticket, writer.is_overdue ? 0 : PATIENCE_MS);
    writer.in_flight = writer.is_overdue = status == CONCORDIA_TIMEOUT;
    if (status)
        return !writer.in_flight && fall_back();
    for (struct conversation *each = conversations; each; each = each->next)
        each->sealed = each->sent;
    if (writer.has_entries)
        writer.failures = 0;
    writer.has_entries = false;
    shelf.leftover_count = 0;
    return true;
}

static bool commit(void)
{
    if (!writer.has_changes)
        return true;
    writer.has_changes = false;
    writer.in_flight = !concordia_commit(shelf.store, ++shelf.step, NULL, 0, &writer.ticket);
    return writer.in_flight || fall_back();
}

/* Takes the status of a change. An object may have been evicted at any time. */
static bool changed(int status)
{
    writer.has_changes |= status == CONCORDIA_OK;
    if (status == CONCORDIA_INVALID)
        return give_up("%s", concordia_error());
    return status == CONCORDIA_OK || status == CONCORDIA_NOT_FOUND || fall_back();
}

/* What was not restored stays for as long as there is room, since its model may come back. */
static bool release_leftovers(void)
{
    for (size_t i = shelf.leftover_count; i-- > 0;) {
        const struct leftover *leftover = &shelf.leftovers[i];
        struct object_name name = shelf_name(leftover->serial);
        if (!leftover->is_resumed &&
            !changed(leftover->is_damaged ? concordia_drop(shelf.store, name.text)
                                          : concordia_set_cache(shelf.store, name.text, 1)))
            return false;
    }
    return true;
}

static bool write_heading(struct conversation *conversation)
{
    struct heading heading = {identity, conversation->loras, conversation->slot, shelf.step + 1};
    conversation->sent.exists = true;
    conversation->sent.slot = conversation->slot;
    return changed(concordia_write(shelf.store, shelf_name(conversation->serial).text, 0, &heading,
                                   sizeof heading));
}

static bool drop(struct conversation *conversation)
{
    if (!conversation->sent.exists)
        return true;
    conversation->sent = (struct stored){0};
    return changed(concordia_drop(shelf.store, shelf_name(conversation->serial).text));
}

/* Brings all of an object up to date but for its new entries. Only a parked one may be evicted. */
static bool tidy(struct conversation *conversation)
{
    struct stored *sent = &conversation->sent;
    struct object_name name = shelf_name(conversation->serial);
    bool is_parked = conversation->slot == PARKED;
    if (!sent->exists || (is_parked && sent->slot == PARKED && sent->evictable))
        return true;
    if (sent->evictable) {
        int status = concordia_set_cache(shelf.store, name.text, 0);
        sent->evictable = false;
        if (status == CONCORDIA_NOT_FOUND)
            conversation->sealed = *sent = (struct stored){0};
        if (!changed(status) || !sent->exists)
            return status == CONCORDIA_NOT_FOUND;
    }
    if (sent->length > sent->valid) {
        sent->length = sent->valid;
        if (!changed(concordia_truncate(shelf.store, name.text, shelf_entry_offset(sent->length))))
            return false;
    }
    if (sent->slot != conversation->slot && !write_heading(conversation))
        return false;
    sent->evictable = is_parked;
    return !is_parked || changed(concordia_set_cache(shelf.store, name.text, 1));
}

static bool drop_unwanted(void)
{
    unsigned parked = 0;
    for (struct conversation *each = conversations; each; each = each->next) {
        bool is_surplus = each->slot == PARKED && ++parked > PARKED_OBJECTS_MAX;
        if ((each->slot == ENDED || is_surplus) && !drop(each))
            return false;
    }
    return true;
}

static bool tidy_all(void)
{
    for (struct conversation *each = conversations; each; each = each->next)
        if (each->slot != ENDED && !tidy(each))
            return false;
    return true;
}

static uint32_t unlogged(const struct conversation *conversation)
{
    return conversation->slot < 0 ? 0 : conversation_known(conversation) - conversation->sent.valid;
}

static bool any_is_due(uint32_t at_least)
{
    for (const struct conversation *each = conversations; each; each = each->next)
        if (unlogged(each) >= at_least)
            return true;
    return false;
}

static bool write_entries(struct conversation *conversation, uint32_t count, uint8_t *entries)
{
    uint32_t first = conversation->sent.valid;
    if (!cells_read(conversation->slot, conversation->tokens, first, count, entries))
        return give_up("slot %d does not hold the tokens that were decoded", conversation->slot);
    if (!conversation->sent.exists) {
        conversation->serial = ++shelf.last_serial;
        if (!write_heading(conversation))
            return false;
    }
    conversation->sent.length = conversation->sent.valid = first + count;
    writer.has_entries = true;
    return changed(concordia_write(shelf.store, shelf_name(conversation->serial).text,
                                   shelf_entry_offset(first), entries, count * layout.entry_bytes));
}

/* Pieces shrink while they are refused, so that a small store is put to use. */
static bool append_pieces(uint32_t at_least)
{
    uint32_t piece = writer.failures < 16 ? shelf_piece_entries() >> 2 * writer.failures : 0;
    piece = piece > BATCH_TOKENS ? piece : BATCH_TOKENS;
    for (struct conversation *each = conversations; each; each = each->next) {
        uint32_t count = unlogged(each);
        if (count < at_least)
            continue;
        count = at_most(count, piece);
        uint8_t *entries = allocated(calloc(count, layout.entry_bytes));
        bool written = entries && write_entries(each, count, entries);
        free(entries);
        if (!written)
            return false;
    }
    return true;
}

/* Removals go first and by themselves, since a full store takes those. */
static bool remove_old(void)
{
    return settle() && release_leftovers() && drop_unwanted() && commit() && settle();
}

/* With nothing due it commits nothing, which lets ckptctl see that a restored state never helps. */
void log_tokens(uint32_t at_least)
{
    if (!shelf.store || !any_is_due(at_least) || now_ms() < writer.resume_at_ms)
        return;
    bool is_well = remove_old() && tidy_all() && commit();
    while (is_well && any_is_due(at_least))
        is_well = settle() && append_pieces(at_least) && commit();
    conversations_sweep(false);
}

void log_endings(void)
{
    bool any = false;
    for (const struct conversation *each = conversations; each; each = each->next)
        any |= each->slot == ENDED && each->sent.exists;
    if (any)
        remove_old();
    conversations_sweep(false);
}

void log_close(void)
{
    shelf_close();
    conversations_sweep(true);
    memset(&writer, 0, sizeof writer);
}
