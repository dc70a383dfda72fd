#include "interpose/replay/recording.h"

#include <pthread.h>
#include <stdio.h>

#include "base/text.h"
#include "interpose/program/mode.h"
#include "interpose/replay/addresses.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/replay.h"

/* Raise it with any change to what a digest covers: older journals then mean a cold start. */
#define JOURNAL_VERSION 1

/* What may wait in memory for a commit, unless the store is larger. */
#define UNSEALED_BYTES_MAX (256 * MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call_writer writer;
static const void *last_thread;
static bool memory_has_changed;
static char why_ended[ERROR_MESSAGE_MAX]; /* empty while the journal goes on */

/* Since the last sealed commit. */
static uint64_t launches, answer_bytes;

struct call_entry recording_first_entry(void)
{
    struct call_entry entry = {.kind = CALL_START, .digest = JOURNAL_VERSION};
    FILE *command_line = fopen("/proc/self/cmdline", "re");
    char piece[4096];
    for (size_t length; command_line && (length = fread(piece, 1, sizeof piece, command_line));)
        entry.digest = hash64(piece, length, entry.digest);
    if (command_line)
        fclose(command_line);
    return entry;
}

/* With the lock. The first reason stands. */
static void end_journal(const char *why)
{
    if (!why_ended[0])
        snprintf(why_ended, sizeof why_ended, "%s", why);
    call_writer_free(&writer);
}

void recording_end(const char *why)
{
    pthread_mutex_lock(&lock);
    end_journal(why);
    pthread_mutex_unlock(&lock);
}

void recording_begin(void)
{
    struct call_entry first = recording_first_entry();
    pthread_mutex_lock(&lock);
    if (call_writer_add(&writer, &first) != CONCORDIA_OK)
        end_journal(error_message());
    pthread_mutex_unlock(&lock);
}

void recording_resume(uint64_t sealed_bytes)
{
    pthread_mutex_lock(&lock);
    writer.sealed_bytes = sealed_bytes;
    memory_has_changed = true; /* in its addresses */
    pthread_mutex_unlock(&lock);
}

/* Callers take turns, by the lock or by a replay's. */
struct call_entry recording_entry_of(const struct call *call, CUresult result)
{
    static _Thread_local char thread;
    bool by_another_thread = last_thread && last_thread != &thread;
    last_thread = &thread;
    return (struct call_entry){.digest = call->digest,
                               .literal = call->literal,
                               .structs = call->structs,
                               .result = result,
                               .subject = (uint16_t)call->subject,
                               .kind = call->kind,
                               .by_another_thread = by_another_thread,
                               .may_name_host = call->may_name_host};
}

static int check_room(uint64_t bytes)
{
    uint64_t most = max_u64(UNSEALED_BYTES_MAX, hook_settings()->size);
    if (writer.length + bytes <= most)
        return CONCORDIA_OK;
    return fail(CONCORDIA_FULL, "over %s of calls and read-backs came between two commits",
                size_text(most).text);
}

static int add(const struct call *call, CUresult result, size_t *places)
{
    struct call_entry entry = recording_entry_of(call, result);
    int status = check_room(0);
    if (!status)
        status = call_writer_add(&writer, &entry);
    for (size_t i = 0; result == CUDA_SUCCESS && i < call->answer_count && !status; i++) {
        uint64_t bytes = target_bytes(call->answers[i].to);
        status = check_room(bytes);
        if (!status)
            status = call_writer_reserve(&writer, bytes, &places[i]);
        answer_bytes += bytes;
    }
    memory_has_changed |= call->kind == CALL_MEMORY_CHANGE;
    launches += !result && (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH);
    return status;
}

bool recording_add(const struct call *call, CUresult result, size_t *places)
{
    pthread_mutex_lock(&lock);
    if (!why_ended[0] && add(call, result, places) != CONCORDIA_OK)
        end_journal(error_message());
    bool added = !why_ended[0];
    pthread_mutex_unlock(&lock);
    return added;
}

void recording_answer(size_t place, struct target from)
{
    pthread_mutex_lock(&lock);
    if (!why_ended[0]) {
        char *bytes = call_writer_bytes_at(&writer, place);
        for (uint64_t row = 0; row < target_row_count(from); row++)
            memcpy(bytes + row * from.width, (const void *)target_row(from, row), from.width);
        call_writer_set_meaning(&writer, place, digest_meaning(bytes, target_bytes(from)));
    }
    pthread_mutex_unlock(&lock);
}

bool recording_continues(const struct checkpoint *checkpoint)
{
    struct object_facts facts;
    store_stat(checkpoint->store, CALL_JOURNAL_NAME, &facts);
    pthread_mutex_lock(&lock);
    bool continues = facts.size == writer.sealed_bytes;
    pthread_mutex_unlock(&lock);
    return continues;
}

int recording_offer(struct checkpoint *checkpoint, const struct context *context)
{
    pthread_mutex_lock(&lock);
    int status = why_ended[0]
                     ? sealer_refuse(&checkpoint->sealer, fail(CONCORDIA_FULL, "%s", why_ended))
                     : call_writer_offer(&writer, checkpoint);
    bool lists_addresses = memory_has_changed;
    pthread_mutex_unlock(&lock);
    return status || !lists_addresses ? status : addresses_offer(checkpoint, context);
}

static int drop_if_there(struct checkpoint *checkpoint, const char *name)
{
    bool exists = store_stat(checkpoint->store, name, &(struct object_facts){0}) == CONCORDIA_OK;
    return exists ? changes_drop(checkpoint, name) : CONCORDIA_OK;
}

int recording_withdraw(struct checkpoint *checkpoint, const char *why)
{
    struct medium *medium = &checkpoint->store->medium;
    struct run_note note;
    recording_end(why);
    /* It only explains. What keeps the epoch from being replayed is that it has no journal. */
    if (run_note_read(medium, &note) == CONCORDIA_OK && !note.why[0])
        run_note_write(medium->path, ENDING_NONE, why);
    int status = drop_if_there(checkpoint, CALL_JOURNAL_NAME);
    return status ? status : drop_if_there(checkpoint, ADDRESSES_NAME);
}

void recording_sealed(struct store *store)
{
    pthread_mutex_lock(&lock);
    if (!why_ended[0]) {
        store_count(store, COUNTER_CALL_JOURNAL_BYTES, writer.offered - answer_bytes);
        store_count(store, COUNTER_ANSWER_BYTES, answer_bytes);
        store_count(store, COUNTER_LAUNCHES_RUN, launches);
        call_writer_sealed(&writer);
    }
    launches = answer_bytes = 0;
    memory_has_changed = false;
    pthread_mutex_unlock(&lock);
}
