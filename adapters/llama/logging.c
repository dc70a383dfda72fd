#include "logging.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cells.h"
#include "conversations.h"
#include "library.h"
#include "report.h"
#include "shelf.h"

/* How long a slow disk may hold the server up. After that the store lags instead. */
#define PATIENCE_MS 100

#define FIRST_PAUSE_MS 2
#define LONGEST_PAUSE_MS 2000
#define FAILURES_UNTIL_STUCK 4

/* No more can be restored than there are slots, but these are spared being logged again. */
#define PARKED_OBJECTS_AT_LEAST 16

static struct {
    concordia_ticket ticket;
    bool has_changes, has_entries, has_releases; /* of the epoch that is open or in flight */
    bool in_flight, is_overdue;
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
    writer.has_changes = writer.has_entries = writer.has_releases = false;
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
    if (writer.has_releases)
        shelf.leftover_count = 0;
    writer.has_entries = writer.has_releases = false;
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

/* A store can be too full to note that something may be evicted. Then that has to go at once. */
static bool is_stuck(void)
{
    return writer.failures >= FAILURES_UNTIL_STUCK;
}

/* What was not restored stays for as long as there is room, since its model may come back. */
static bool release_leftovers(void)
{
    for (size_t i = shelf.leftover_count; i-- > 0;) {
        const struct leftover *leftover = &shelf.leftovers[i];
        if (!leftover->is_resumed &&
            !changed(concordia_set_cache(shelf.store, shelf_name(leftover->serial).text, 1)))
            return false;
    }
    writer.has_releases = true;
    return true;
}

static bool drop_leftovers(void)
{
    for (size_t i = 0; i < shelf.leftover_count; i++) {
        const struct leftover *leftover = &shelf.leftovers[i];
        if (!leftover->is_resumed && (leftover->is_damaged || is_stuck()) &&
            !changed(concordia_drop(shelf.store, shelf_name(leftover->serial).text)))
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

/* A parked conversation's object is left as it is, for the store to evict. */
static bool is_released(const struct conversation *conversation)
{
    return conversation->slot == PARKED && conversation->sent.slot == PARKED &&
           conversation->sent.evictable;
}

/* Takes an object back from eviction, and cuts off what is no longer right. */
static bool shorten(struct conversation *conversation)
{
    struct stored *sent = &conversation->sent;
    struct object_name name = shelf_name(conversation->serial);
    if (sent->evictable) {
        int status = concordia_set_cache(shelf.store, name.text, 0);
        sent->evictable = false;
        if (status == CONCORDIA_NOT_FOUND)
            conversation->sealed = *sent = (struct stored){0};
        if (!changed(status))
            return false;
    }
    if (sent->length == sent->valid)
        return true;
    sent->length = sent->valid;
    return changed(concordia_truncate(shelf.store, name.text, shelf_entry_offset(sent->length)));
}

/* These changes go first and by themselves, since a full store takes them. */
static bool remove_old(void)
{
    if (!settle() || !drop_leftovers())
        return false;
    uint32_t parked = 0, slots = REAL(llama_n_seq_max)(layout.context);
    for (struct conversation *each = conversations; each; each = each->next) {
        bool is_wanted = each->slot != ENDED;
        if (each->slot == PARKED)
            is_wanted = (++parked <= slots || parked <= PARKED_OBJECTS_AT_LEAST) &&
                        (is_released(each) || !is_stuck());
        bool done = is_wanted ? is_released(each) || shorten(each) : drop(each);
        if (!done)
            return false;
    }
    return commit() && settle();
}

static bool note_places(void)
{
    for (struct conversation *each = conversations; each; each = each->next) {
        if (!each->sent.exists || is_released(each))
            continue;
        if (each->sent.slot != each->slot && !write_heading(each))
            return false;
        each->sent.evictable = each->slot == PARKED;
        if (each->sent.evictable &&
            !changed(concordia_set_cache(shelf.store, shelf_name(each->serial).text, 1)))
            return false;
    }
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
        if (!count || count < at_least)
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

/* With nothing due it commits nothing, which lets ckptctl see that a restored state never helps. */
void log_tokens(uint32_t at_least)
{
    if (!shelf.store || !any_is_due(at_least) || now_ms() < writer.resume_at_ms ||
        !identity_holds())
        return;
    bool is_well = remove_old() && release_leftovers() && note_places() && commit();
    bool is_over_a_batch = any_is_due(BATCH_TOKENS + 1);
    while (is_well && any_is_due(at_least))
        is_well = settle() && append_pieces(at_least) && commit();
    if (is_well && is_over_a_batch) /* too much to leave in flight */
        settle();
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
