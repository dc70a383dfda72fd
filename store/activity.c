/* The writer's side of the activity page. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/header.h"
#include "store/store.h"

#define ACTIVITY_OFFSET offsetof(struct header, activity)

/* Seals closer than this would spend much of their time on it. The cleaner's tick catches up. */
#define PUBLISHING_GAP_NS (4 * NS_PER_MS)

static_assert(COUNTER_COUNT <= COUNT_OF(((struct activity *)0)->counters), "format");

int activity_begin(struct store *store)
{
    const struct seal *sealed = &store->catalog.sealed;
    store_set(store, COUNTER_OPENED_AT_NS, clock_now());
    store_set(store, COUNTER_OPENED_EPOCH, sealed->epoch);
    store_set(store, COUNTER_OPENED_STEP, sealed->step);
    store_set(store, COUNTER_COMMITTED_STEP, sealed->step);
    store_set(store, COUNTER_SEALED_EPOCH, sealed->epoch);
    store_set(store, COUNTER_SEALED_STEP, sealed->step);
    store_set(store, COUNTER_HISTORY, store->next_history ? store->next_history : sealed->history);
    uint64_t initial[COUNTER_COUNT];
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        initial[i] = store->unshared.counters[i];

    struct activity *activity = &store->unshared;
    if (store->medium.base)
        activity = (struct activity *)(store->medium.base + ACTIVITY_OFFSET);
    else if (medium_read(&store->medium, ACTIVITY_OFFSET, activity, sizeof *activity) ==
             CONCORDIA_SYSTEM)
        return CONCORDIA_SYSTEM;
    store->activity = activity;
    store->publishes = !store->medium.base;

    for (size_t i = 0; i < COUNT_OF(activity->counters); i++)
        activity->counters[i] = i < COUNTER_COUNT ? initial[i] : 0;
    seal_take_stock(store);
    header_write_page(&store->medium, offsetof(struct header, pause_request), &(uint64_t){0},
                      sizeof(uint64_t));
    activity->pause_answer = 0;
    store_set_opaque_reason(store, "");
    /* Last, since an observer takes the counters for ours from here on. */
    activity->pid = (uint64_t)getpid();
    store->created = activity->generation++ == 0;
    store_publish(store);
    return medium_check(&store->medium);
}

static bool refresh(_Atomic uint64_t *published, uint64_t value)
{
    if (atomic_load_explicit(published, memory_order_relaxed) == value)
        return false;
    atomic_store_explicit(published, value, memory_order_relaxed);
    return true;
}

static void publish(struct store *store)
{
    seal_write_mark(store);
    if (!store->publishes)
        return;
    struct activity *now = store->activity, *published = &store->published;
    bool changed = refresh(&published->generation, now->generation);
    changed |= refresh(&published->pid, now->pid);
    changed |= refresh(&published->pause_answer, now->pause_answer);
    /* Backwards, so that no commit is seen without the restore before it. */
    for (size_t i = COUNTER_COUNT; i-- > 0;)
        changed |= refresh(&published->counters[i], now->counters[i]);
    if (!changed)
        return;
    pthread_mutex_lock(&store->reason_lock);
    memcpy(published->opaque_reason, now->opaque_reason, OPAQUE_REASON_BYTES);
    pthread_mutex_unlock(&store->reason_lock);
    header_write_page(&store->medium, ACTIVITY_OFFSET, published, sizeof *published);
    medium_send(&store->medium); /* to land while the next epoch's payload does */
}

void activity_publish(struct store *store)
{
    if (store->medium.base ||
        (store->cleaner.running && clock_now() - store->published_at < PUBLISHING_GAP_NS))
        return;
    publish(store);
    store->published_at = clock_now();
}

void store_publish(struct store *store)
{
    pthread_mutex_lock(&store->journal_lock);
    publish(store);
    pthread_mutex_unlock(&store->journal_lock);
    medium_settle(&store->medium);
}

void store_set_opaque_reason(struct store *store, const char *reason)
{
    pthread_mutex_lock(&store->reason_lock);
    snprintf(store->activity->opaque_reason, OPAQUE_REASON_BYTES, "%s", reason);
    pthread_mutex_unlock(&store->reason_lock);
}

int store_counter(struct store *store, const char *name, uint64_t *value)
{
    static const char *const names[] = {
#define X(id, name, meaning) name,
        STORE_COUNTERS(X)
#undef X
    };
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (strcmp(name, names[i]) == 0) {
            *value = store->activity->counters[i];
            return CONCORDIA_OK;
        }
    return fail(CONCORDIA_NOT_FOUND, "there is no counter \"%s\"", name);
}
