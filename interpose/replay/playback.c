#include "interpose/replay/playback.h"

#include <stdio.h>

#include "base/driver.h"
#include "interpose/loader/strangers.h"
#include "interpose/program/mode.h"
#include "interpose/replay/addresses.h"
#include "interpose/replay/backlog.h"
#include "interpose/replay/difference.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/recording.h"
#include "interpose/replay/replay.h"
#include "store/inspect.h"

static const struct replay_keeper *keeper;
static struct call_reader reader;
static uint64_t calls, launches;

/* Leaves the reader after the first entry. */
static int open_journal(struct store *store)
{
    struct call_entry first, ours = recording_first_entry();
    int status = call_reader_open(&reader, store);
    if (status == CONCORDIA_NOT_FOUND)
        return fail(CONCORDIA_UNSUPPORTED, "the last run left no call journal");
    if (!status)
        status = call_reader_next(&reader, &first);
    if (!status && (first.kind != ours.kind || first.digest != ours.digest))
        return fail(CONCORDIA_IDENTITY, "the store holds a run of another command or release");
    return status;
}

/* CONCORDIA_NOT_FOUND: there is no run to speak of. A reader disturbs no writer, and no counter. */
static int examine(const char *path)
{
    struct store_activity activity;
    struct store *store;
    if (store_peek(path, &activity) || !activity.is_automatic ||
        activity.note.ending != ENDING_NONE)
        return CONCORDIA_NOT_FOUND;
    if (activity.writer_alive)
        return fail(CONCORDIA_LOCKED, "the store %s has another writer", path);
    if (activity.note.why[0])
        return fail(CONCORDIA_UNSUPPORTED, "the last run cannot be replayed: %s",
                    activity.note.why);
    int status = store_open(&(struct store_request){path, .mode = STORE_READ}, &store);
    if (status)
        return status;
    status = store_sealed(store).epoch > 0 ? open_journal(store) : CONCORDIA_NOT_FOUND;
    call_reader_free(&reader);
    store_close(store, true);
    return status;
}

bool playback_open(const struct replay_keeper *given)
{
    keeper = given;
    const char *path = keeper->first_path();
    struct store *store;
    int status = path ? examine(path) : CONCORDIA_NOT_FOUND;
    if (!status)
        status = keeper->open_predecessor(&store);
    if (!status && (status = open_journal(store)))
        playback_abandon();
    /* Such trouble passes, and a cold start would then replace a run that is good. */
    if (status == CONCORDIA_LOCKED || status == CONCORDIA_SYSTEM)
        keeper->give_up();
    else if (status && status != CONCORDIA_NOT_FOUND)
        notice("starting cold: %s", error_message());
    difference_set_store(path);
    return !status;
}

void playback_abandon(void)
{
    call_reader_free(&reader);
    keeper->close_predecessor();
}

/* What is wrong with the store will be wrong next time too; what is wrong with the machine, not. */
static void must(int status)
{
    if (status == CONCORDIA_DAMAGED || status == CONCORDIA_IDENTITY)
        difference_stop(error_message());
    if (status)
        difference_try_again();
}

static uint64_t literal_digest(const struct call_entry *entry)
{
    return entry->literal ? entry->literal : entry->digest;
}

static bool agree(const struct call_entry *made, const struct call_entry *recorded)
{
    return made->kind == recorded->kind &&
           (made->digest == recorded->digest || literal_digest(made) == literal_digest(recorded)) &&
           (made->structs == recorded->structs || hook_settings()->ignores_structs);
}

static void deliver(struct target to)
{
    struct call_answer answer = {.length = target_bytes(to)};
    must(call_reader_answer(&reader, &answer));
    if (answer.meaning && answer.meaning != digest_meaning(answer.bytes, answer.length))
        difference_stop("the program read back a device pointer, and what it points to has "
                        "moved" FIXED_ADDRESSES_HINT);
    for (uint64_t row = 0; row < target_row_count(to); row++)
        memcpy((void *)target_row(to, row), (const char *)answer.bytes + row * to.width, to.width);
}

/* A graph's update runs even if it is to fail, since the driver then fills in the reason. */
static bool has_to_run(const struct call *call)
{
    return call->kind == CALL_GRAPH_CHANGE ||
           (!call->recorded_result && (call->kind == CALL_ALLOCATION || call->kind == CALL_UPLOAD));
}

bool playback_stands_in(struct call *call, CUresult *result)
{
    struct call_entry recorded, made = recording_entry_of(call, CUDA_SUCCESS);
    if (call_reader_is_done(&reader))
        difference_stop("the last call changes more of the program's memory than it did");
    must(call_reader_next(&reader, &recorded));
    store_set(reader.store, COUNTER_REPLAYED_CALLS, ++calls);
    if (!agree(&made, &recorded))
        difference_in_call(calls, call, &made, &recorded);
    *result = call->recorded_result = (CUresult)recorded.result;
    if (*result == CUDA_SUCCESS && call->doubt)
        difference_stop(call->doubt);
    if (*result == CUDA_SUCCESS && made.may_name_host && recorded.may_name_host)
        difference_stop(UPLOADS_HOST_ADDRESS);
    if (*result == CUDA_SUCCESS && call->defer && call->defer(call))
        return true;
    if ((call->has_run = has_to_run(call)))
        return false;

    for (size_t i = 0; *result == CUDA_SUCCESS && i < call->answer_count; i++)
        deliver(call->answers[i].to);
    if (*result == CUDA_SUCCESS && (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH))
        store_set(reader.store, COUNTER_LAUNCHES_SKIPPED, ++launches);
    return true;
}

/* The journal may say at any time that work is done, and the program then reuses its buffers. */
static void finish_work(const struct call *call)
{
    struct context_visit visit;
    driver_enter(NULL, &visit);
    CUresult result =
        call->event ? cu.EventSynchronize(call->event) : cu.StreamSynchronize(call->stream);
    driver_leave(&visit);
    must(driver_check(result, "wait for the device"));
}

void playback_end(const struct call *call, CUresult result)
{
    if (result == CUDA_SUCCESS && call->recorded_result != CUDA_SUCCESS)
        difference_stop("a change to a graph succeeded, and had failed before");
    if (result != call->recorded_result) {
        char action[96];
        snprintf(action, sizeof action, "repeat a call of %s", call->function);
        must(driver_check(result, action));
    }
    if (result != CUDA_SUCCESS)
        return;
    if (call->doubt)
        must(fail(CONCORDIA_SYSTEM, "%s", call->doubt));
    if ((call->has_run || call->kind == CALL_QUESTION) && (call->stream || call->event))
        finish_work(call);
}

void playback_catch_up(void)
{
    must(backlog_flush());
}

bool playback_is_done(void)
{
    return call_reader_is_done(&reader);
}

void playback_go_live(const struct context *context)
{
    const char *stranger = strangers_first_called();
    if (stranger || !context)
        difference_stop(stranger ? stranger : "the program has no CUDA context");
    playback_catch_up();
    must(keeper->resume(context));
    recording_resume(reader.size);
    notice("resumed at step %llu, having replayed %llu calls and skipped %llu launches",
           (unsigned long long)store_sealed(reader.store).step, (unsigned long long)calls,
           (unsigned long long)launches);
    call_reader_free(&reader);
}
