#include "interpose/replay/difference.h"

#include <inttypes.h>
#include <stdio.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/error.h"
#include "store/run_note.h"

#define SEED_BYTES_MAX 16
#define PROMPT_BYTES_MAX (64 * KIB)

static const char *const kind_names[CALL_KINDS] = {
    [CALL_START] = "the start of a run",
    [CALL_ALLOCATION] = "an allocation",
    [CALL_MEMORY_CHANGE] = "a change to the allocations and variables",
    [CALL_LAUNCH] = "a kernel launch",
    [CALL_GRAPH_LAUNCH] = "a graph launch",
    [CALL_GRAPH_CHANGE] = "a graph or an update to one",
    [CALL_UPLOAD] = "an upload",
    [CALL_DEVICE_WRITE] = "a copy or memset on the device",
    [CALL_READ_BACK] = "a read-back",
    [CALL_QUESTION] = "a query"};

static const char *store_path;

void difference_set_store(const char *path)
{
    store_path = path;
}

static const char *cause_in_upload(uint64_t bytes)
{
    if (bytes <= SEED_BYTES_MAX)
        return "a seed taken from the clock, or a changed prompt";
    return bytes <= PROMPT_BYTES_MAX ? "a changed prompt, or changed weights" : "changed weights";
}

static const char *likely_cause(const struct call *call, const struct call_entry *made,
                                const struct call_entry *recorded)
{
    bool same_subject = made->kind == recorded->kind && made->subject == recorded->subject;
    if (made->by_another_thread != recorded->by_another_thread ||
        (made->by_another_thread && !same_subject))
        return "threads that make CUDA calls in no fixed order";
    if (made->kind != recorded->kind && recorded->kind == CALL_MEMORY_CHANGE)
        return "a changed prompt, model or binary, or memory that the last run freed on its way "
               "out";
    if (made->kind != recorded->kind)
        return "a changed prompt, model or binary, or calls that depend on the clock";
    if (made->digest == recorded->digest)
        return "a changed seed or setting in a struct that is passed by value, or else its "
               "uninitialised padding, which CONCORDIA_STRUCTS=ignore passes over";
    switch (made->kind) {
    case CALL_LAUNCH:
    case CALL_GRAPH_CHANGE:
        return same_subject ? "a changed prompt or setting, or a seed taken from the clock"
                            : "a changed kernel, from another binary or model";
    case CALL_UPLOAD:
        return same_subject ? cause_in_upload(call->uploaded_bytes)
                            : "a prompt of another length, or a changed model";
    case CALL_GRAPH_LAUNCH:
        return "a changed prompt, or a seed taken from the clock";
    default:
        return "a changed prompt, model or binary";
    }
}

/* Exit handlers would make more calls, and might save results that were never computed. */
static _Noreturn void leave(const char *why)
{
    if (run_note_write(store_path, ENDING_DIVERGED, why) != CONCORDIA_OK)
        notice("remove the store to start cold: %s", error_message());
    _exit(EX_TEMPFAIL);
}

void difference_in_call(uint64_t number, const struct call *call, const struct call_entry *made,
                        const struct call_entry *recorded)
{
    bool in_structs = made->kind == recorded->kind && made->digest == recorded->digest;
    const char *cause = likely_cause(call, made, recorded);
    char why[RUN_NOTE_WHY_BYTES];
    notice("replay stopped at call %" PRIu64 ", %s%s%s: its digest is %016" PRIx64
           ", but the journal has %s with %016" PRIx64 ". The likely cause is %s. The next run "
           "will start cold.",
           number, call->function, call->kernel ? " of " : "", call->kernel ? call->kernel : "",
           in_structs ? made->structs : made->digest, kind_names[recorded->kind],
           in_structs ? recorded->structs : recorded->digest, cause);
    snprintf(why, sizeof why, "call %" PRIu64 " (%s) differed; the likely cause is %s", number,
             call->function, cause);
    leave(why);
}

void difference_stop(const char *why)
{
    char kept[RUN_NOTE_WHY_BYTES];
    snprintf(kept, sizeof kept, "%s", why); /* it may be this thread's message */
    notice("replay stopped: %s. The next run will start cold.", kept);
    leave(kept);
}

void difference_try_again(void)
{
    notice("replay failed: %s. The next run will try again, unless you remove %s", error_message(),
           store_path);
    _exit(EX_TEMPFAIL);
}
