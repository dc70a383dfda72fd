#include "interpose/automatic/automatic.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "interpose/attachment.h"
#include "interpose/automatic/mirror.h"
#include "interpose/automatic/pace.h"
#include "interpose/memory/allocations.h"
#include "interpose/pause.h"
#include "interpose/strangers.h"
#include "interpose/streams.h"
#include "interpose/turnstile.h"
#include "jit/compile.h"
#include "store/inspect.h"

/* Where one context's store goes. When the context ends, the next takes its place. */
struct slot {
    char *path;
    const struct context *context;
    struct mirror *mirror; /* NULL beside a context: its store could not be opened */
    bool is_ours;          /* this process has made the file */
};

static atomic_bool is_on;
static struct settings settings;
static int owner_process;

/* Taken after the turnstile, and before the pause listener's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pace pace;
static struct slot *slots;
static size_t slot_count, slot_capacity;

static void go_unprotected(void)
{
    if (settings.strict)
        die_strictly();
    notice("automatic mode cannot protect this program: %s", error_message());
}

static void start(void)
{
    owner_process = process_id();
    if (interpose_program_has_runtime())
        return;
    if (settings_read(&settings) != CONCORDIA_OK) {
        go_unprotected();
        return;
    }
    if (settings.store)
        settings.store = strdup(settings.store); /* the program may change its environment */
    pace = (struct pace){.every = settings.every, .budget = settings.budget};
    is_on = settings.automatic;
}

void automatic_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

bool automatic_is_on(void)
{
    return is_on;
}

/* A store that nobody named would hold its memory until somebody came across it. */
static void remove_unnamed_stores(int exit_status, void *unused)
{
    (void)unused;
    if (exit_status != 0 || process_id() != owner_process || pthread_mutex_trylock(&lock) != 0)
        return;
    is_on = false;
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i].is_ours)
            medium_remove(slots[i].path);
    pthread_mutex_unlock(&lock);
}

static int name_slot(size_t number, char **path)
{
    if (number > 0)
        return asprintf(path, "%s.%zu", slots[0].path, number) < 0 ? fail_memory() : CONCORDIA_OK;
    if (settings.store)
        return (*path = strdup(settings.store)) ? CONCORDIA_OK : fail_memory();
    on_exit(remove_unnamed_stores, NULL);
    return store_default_path(NULL, path);
}

/* NULL finds a vacant one. */
static struct slot *slot_of(const struct context *context)
{
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i].context == context)
            return &slots[i];
    return NULL;
}

static int find_vacant_slot(struct slot **slot)
{
    if ((*slot = slot_of(NULL)))
        return CONCORDIA_OK;
    if (!array_reserve(&slots, &slot_capacity, slot_count + 1, sizeof *slots))
        return fail_memory();
    *slot = &slots[slot_count];
    **slot = (struct slot){0};
    int status = name_slot(slot_count, &(*slot)->path);
    slot_count += !status;
    return status;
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
    if (find_vacant_slot(&slot) != CONCORDIA_OK) {
        go_unprotected();
        is_on = false;
        return;
    }
    slot->context = context;
    if (mirror_open(context, slot->path, &slot->mirror) != CONCORDIA_OK) {
        go_unprotected();
        return;
    }
    if (!settings.store && !slot->is_ours)
        notice("logging device memory to %s (%s), which a clean exit removes", slot->path,
               size_text(slot->mirror->checkpoint.store->superblock.capacity).text);
    slot->is_ours = true;
    pause_listen(&slot->mirror->checkpoint);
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
        if (settings.strict)
            die_strictly();
        notice("%s", error_message());
    }
    return bytes;
}

static void publish(uint64_t unprotected_bytes)
{
    for (size_t i = 0; i < slot_count; i++) {
        const struct mirror *mirror = slots[i].mirror;
        if (!mirror)
            continue;
        struct store *store = mirror->checkpoint.store;
        store_set(store, COUNTER_BOUNDARIES, pace.boundaries);
        store_set(store, COUNTER_AUTO_INTERVAL_NS, pace.interval_ns);
        store_set(store, COUNTER_AUTO_COMMIT_NS, pace.spent_ns);
        store_set(store, COUNTER_UNPROTECTED_BYTES, unprotected_bytes + mirror->refused_bytes);
    }
}

/* Every context gets the same step. */
static bool commit_all(void)
{
    for (const struct context *context = NULL; is_on && (context = context_next(context));)
        if (!slot_of(context) && has_allocations(context))
            open_store_for(context);

    uint64_t began_at = clock_now();
    size_t tried = 0, sealed = 0;
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i].mirror) {
            tried++;
            sealed += mirror_commit(slots[i].mirror, pace.boundaries) == CONCORDIA_OK;
        }
    if (tried > 0)
        pace_count_commit(&pace, began_at, clock_now());
    return tried > 0 && sealed == tried;
}

static bool reach_boundary(bool must_commit)
{
    pthread_mutex_lock(&lock);
    bool sealed = false;
    if (is_on) {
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

void automatic_consider_boundary(void)
{
    if (!is_on || !pace_wants_boundary(&pace, clock_now()))
        return;
    if (strangers_first_called())
        streams_suspect_all();
    if (!streams_have_news() || !compiler_is_ready() || !turnstile_try_close())
        return;
    if (streams_are_idle())
        reach_boundary(false);
    turnstile_open();
}

bool automatic_commit(void)
{
    return reach_boundary(true);
}

static void vacate(struct slot *slot)
{
    if (slot->mirror) {
        pause_stop_listening(&slot->mirror->checkpoint);
        mirror_close(slot->mirror);
    }
    slot->mirror = NULL;
    slot->context = NULL;
}

void automatic_leave_context(const struct context *context)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = slot_of(context);
    if (slot)
        vacate(slot);
    pthread_mutex_unlock(&lock);
}

void automatic_stand_down(void)
{
    if (!is_on || process_id() != owner_process)
        return;
    pthread_mutex_lock(&lock);
    is_on = false;
    for (size_t i = 0; i < slot_count; i++) {
        if (slots[i].mirror)
            medium_remove(slots[i].path);
        slots[i].is_ours = false;
        vacate(&slots[i]);
    }
    pthread_mutex_unlock(&lock);
}
