#include "interpose/automatic/automatic.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "ckpt/witness.h"
#include "interpose/automatic/pace.h"
#include "interpose/automatic/slots.h"
#include "interpose/loader/attachment.h"
#include "interpose/loader/strangers.h"
#include "interpose/memory/allocations.h"
#include "interpose/nccl/stores.h"
#include "interpose/nccl/wrappers.h"
#include "interpose/program/mode.h"
#include "interpose/program/pause.h"
#include "interpose/program/streams.h"
#include "interpose/program/turnstile.h"
#include "interpose/replay/replay.h"
#include "jit/compile.h"
#include "store/inspect.h"

/* For how long a collective may hold up the program, unless commits are to be had at any cost. */
#define SEEK_NS (250 * NS_PER_MS)

/* For another thread's commit. A signal's handler may also call exit in the midst of its own. */
#define EXIT_PATIENCE_NS (10 * NS_PER_S)

static int owner_process;

/* Taken after the turnstile, and before the pause listener's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pace pace;

static void go_unprotected(void)
{
    if (hook_settings()->strict)
        die_strictly();
    notice("automatic mode cannot protect this program: %s", error_message());
}

static bool was_last_written_by_us(const char *path)
{
    struct store_activity activity;
    return store_peek(path, &activity) == CONCORDIA_OK && activity.is_automatic &&
           activity.writer_pid == owner_process;
}

/* A store that nobody named would hold its memory until somebody came across it. */
static void end_cleanly(int exit_status, void *unused)
{
    (void)unused;
    if (exit_status != 0 || process_id() != owner_process)
        return;
    automatic_is_on = false;
    struct timespec deadline = clock_timespec(clock_wall() + EXIT_PATIENCE_NS);
    if (pthread_mutex_timedlock(&lock, &deadline) != 0)
        return;
    for (const struct slot *slot = slots.at; slot && slot < slots.at + slots.count; slot++) {
        if (!slot->is_ours || !was_last_written_by_us(slot->path))
            continue;
        if (hook_settings()->store)
            run_note_write(slot->path, ENDING_CLEAN, NULL);
        else
            medium_remove(slot->path);
    }
    pthread_mutex_unlock(&lock);
}

static void give_up(void)
{
    go_unprotected();
    replay_stop();
    automatic_is_on = false;
}

static bool has_allocations(const struct context *context)
{
    struct allocation *allocations = NULL;
    size_t count = 0;
    int status = allocations_list(context, &allocations, &count);
    free(allocations);
    return status || count > 0;
}

static void open_store_for(const struct context *context)
{
    struct slot *slot;
    if (slot_find_vacant(hook_settings()->store, &slot) != CONCORDIA_OK) {
        give_up();
        return;
    }
    slot->context = context;
    if (mirror_open(context, slot->path, &slot->mirror) != CONCORDIA_OK) {
        go_unprotected();
        if (slot == slots.at)
            replay_stop();
        return;
    }
    if (!hook_settings()->store && !slot->is_ours)
        notice("logging device memory to %s (%s), which a clean exit removes", slot->path,
               size_text(slot->mirror->checkpoint.store->superblock.capacity).text);
    slot->is_ours = true;
    witness->store_opened(&slot->mirror->checkpoint);
}

/* Returns the bytes that no store can hold, and names each kind the first time that it is met. */
static uint64_t report_unprotected(void)
{
    static const char *named[UNPROTECTED_KINDS_MAX];
    struct unprotected kinds[UNPROTECTED_KINDS_MAX];
    uint64_t bytes = 0;
    for (size_t i = 0, count = allocations_unprotected(kinds); i < count; i++) {
        bytes += kinds[i].bytes;
        size_t slot = 0;
        while (slot < COUNT_OF(named) - 1 && named[slot] && named[slot] != kinds[i].what)
            slot++;
        if (named[slot])
            continue;
        named[slot] = kinds[i].what;
        error_set("%s is not protected: %" PRIu64 " allocation%s, %s so far", kinds[i].what,
                  kinds[i].count, kinds[i].count == 1 ? "" : "s", size_text(kinds[i].bytes).text);
        if (hook_settings()->strict)
            die_strictly();
        notice("%s", error_message());
    }
    return bytes;
}

static void publish(uint64_t unprotected_bytes)
{
    for (size_t i = 0; i < slots.count; i++) {
        const struct mirror *mirror = slots.at[i].mirror;
        if (!mirror)
            continue;
        struct store *store = mirror->checkpoint.store;
        store_set(store, COUNTER_BOUNDARIES, pace.boundaries);
        store_set(store, COUNTER_AUTO_INTERVAL_NS, pace.interval_ns);
        store_set(store, COUNTER_AUTO_COMMIT_NS, pace.spent_ns);
        store_set(store, COUNTER_UNPROTECTED_BYTES, unprotected_bytes + mirror->refused_bytes);
    }
    nccl_stores_publish();
}

/* Every context gets the same step. */
static bool commit_all(void)
{
    for (const struct context *context = NULL;
         automatic_is_on && (context = context_next(context));)
        if (!slot_of(context) && has_allocations(context))
            open_store_for(context);

    uint64_t began_at = clock_now();
    size_t tried = 0, sealed = 0;
    for (size_t i = 0; i < slots.count; i++)
        if (slots.at[i].mirror) {
            tried++;
            sealed += mirror_commit(slots.at[i].mirror, pace.boundaries) == CONCORDIA_OK;
        }
    if (tried > 0)
        pace_count_commit(&pace, began_at, clock_now());
    return tried > 0 && sealed == tried;
}

static bool reach_boundary(bool must_commit)
{
    pthread_mutex_lock(&lock);
    bool sealed = false;
    if (automatic_is_on) {
        uint64_t unprotected_bytes = report_unprotected();
        if (pace_count_boundary(&pace) || must_commit)
            sealed = commit_all();
        publish(unprotected_bytes);
    }
    pthread_mutex_unlock(&lock);
    return sealed;
}

/*
 * A library's constructor may be at the turnstile with the loader's lock, so the loader must not be
 * needed while the turnstile is closed. Nor may that thread wait for this one.
 */
static bool compiler_is_ready(void)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static atomic_bool is_ready;
    if (!is_ready && !atomic_flag_test_and_set(&taken)) {
        jit_warm_up();
        is_ready = true;
    }
    return is_ready;
}

/* False: a boundary is wanted, but this is none. */
static bool try_boundary(void)
{
    if (!automatic_is_on || replay_is_under_way() || !pace_wants_boundary(&pace, clock_now()) ||
        nccl_has_this_thread())
        return true;
    if (strangers_first_called())
        streams_suspect_all();
    if (!streams_have_news())
        return true;
    if (!compiler_is_ready() || !turnstile_try_close())
        return false;
    bool is_idle = streams_are_idle();
    if (is_idle)
        reach_boundary(false);
    turnstile_open();
    return is_idle;
}

void automatic_consider_boundary(void)
{
    try_boundary();
}

/* The wait has a limit, since a peer may need this thread to go on. The budget pays for it. */
void automatic_seek_boundary(void)
{
    if (!automatic_is_on || !pace_allows_waiting(&pace, clock_now()) || try_boundary())
        return;
    uint64_t start = clock_now(), now = start;
    uint64_t patience = hook_settings()->every ? hook_settings()->watchdog_ms * NS_PER_MS : SEEK_NS;
    bool is_found = false;
    while (!is_found && now - start < patience) {
        clock_back_off(start);
        now = clock_now();
        is_found = try_boundary();
    }
    if (!is_found || !hook_settings()->every)
        pace_count_wait(&pace, start, now);
}

static bool commit_for_pause(void)
{
    return reach_boundary(true);
}

static const char *first_path(void)
{
    struct slot *slot;
    pthread_mutex_lock(&lock);
    const char *path = slot_find_vacant(hook_settings()->store, &slot) ? NULL : slot->path;
    pthread_mutex_unlock(&lock);
    return path;
}

static int open_predecessor(struct store **store)
{
    struct mirror *mirror;
    compiler_is_ready();
    int status = mirror_reopen(first_path(), &mirror);
    if (status)
        return status;
    *store = mirror->checkpoint.store;
    pthread_mutex_lock(&lock);
    slots.at[0].mirror = mirror;
    slots.at[0].is_ours = true;
    pthread_mutex_unlock(&lock);
    return CONCORDIA_OK;
}

static void close_predecessor(void)
{
    pthread_mutex_lock(&lock);
    slot_vacate(&slots.at[0]);
    pthread_mutex_unlock(&lock);
}

static int resume(const struct context *context)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = &slots.at[0];
    slot->context = context;
    int status = mirror_resume(slot->mirror, context);
    if (!status) {
        pace.boundaries = store_sealed(slot->mirror->checkpoint.store).step;
        streams_are_idle(); /* so that the wait which ended that step does not end another */
        witness->store_opened(&slot->mirror->checkpoint);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void automatic_leave_context(const struct context *context)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = slot_of(context);
    if (slot)
        slot_vacate(slot);
    pthread_mutex_unlock(&lock);
}

void automatic_stand_down(void)
{
    if (!automatic_is_on || process_id() != owner_process)
        return;
    replay_stop();
    pthread_mutex_lock(&lock);
    automatic_is_on = false;
    for (size_t i = 0; i < slots.count; i++) {
        if (slots.at[i].mirror)
            medium_remove(slots.at[i].path);
        slots.at[i].is_ours = false;
        slot_vacate(&slots.at[i]);
    }
    pthread_mutex_unlock(&lock);
}

static const struct replay_keeper keeper = {.first_path = first_path,
                                            .open_predecessor = open_predecessor,
                                            .close_predecessor = close_predecessor,
                                            .resume = resume,
                                            .give_up = give_up};

static void start(void)
{
    owner_process = process_id();
    if (hook_settings_read() != CONCORDIA_OK) {
        /* Such a program hears of a bad setting when it opens its store. */
        if (!attachment_found_runtime())
            go_unprotected();
        return;
    }
    const struct settings *settings = hook_settings();
    bool is_asked_for = settings->automatic == AUTOMATIC_ON || settings->every > 0;
    if (settings->automatic == AUTOMATIC_OFF || (attachment_found_runtime() && !is_asked_for))
        return;
    pace = (struct pace){.every = settings->every, .budget = settings->budget};
    on_exit(end_cleanly, NULL);
    replay_start(&keeper);
    pause_commit_with(commit_for_pause);
    automatic_is_on = true;
}

void automatic_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
