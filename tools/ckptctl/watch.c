#include "tools/ckptctl/watch.h"

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"

/* A longer gap between polls means that we were suspended, and the program most likely with us. */
#define LONGEST_GAP_NS (250 * NS_PER_MS)

void watch_begin(struct watch *watch, const char *store)
{
    uint64_t now = clock_now();
    *watch = (struct watch){.store = store, .began_at = now, .polled_at = now};
}

bool watch_poll(struct watch *watch)
{
    struct store_activity activity;
    bool readable = store_peek(watch->store, &activity) == CONCORDIA_OK;
    uint64_t now = clock_now();
    watch->quiet_ns += min_u64(now - watch->polled_at, LONGEST_GAP_NS);
    watch->polled_at = now;
    if (!readable)
        return false;

    /* A time in the future is that of a store on disk, from before a reboot. */
    uint64_t opened_at = activity.counters[COUNTER_OPENED_AT_NS];
    if (opened_at < watch->began_at || opened_at > now)
        return true;
    if (opened_at != watch->counters[COUNTER_OPENED_AT_NS] ||
        activity.counters[COUNTER_SEALED] != watch->counters[COUNTER_SEALED])
        watch->quiet_ns = 0;
    watch->opened = true;
    watch->generation = activity.generation;
    memcpy(watch->counters, activity.counters, sizeof watch->counters);
    return true;
}
