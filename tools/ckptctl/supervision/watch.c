#include "tools/ckptctl/supervision/watch.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/ranks.h"
#include "base/util.h"

/* A longer gap between polls means that we were suspended, and the program most likely with us. */
#define LONGEST_GAP_NS (250 * NS_PER_MS)

/* With the launcher inside the program, rank 0 stands for all. */
static int peek(struct watch *watch, struct store_activity *activity)
{
    struct stat info;
    struct ranks ranks;
    char *path = NULL;
    if (stat(watch->named, &info) == 0 && S_ISDIR(info.st_mode) && ranks_read(&ranks) == 0)
        rank_store_path(watch->named, ranks.rank, &path);
    snprintf(watch->store, sizeof watch->store, "%s", path ? path : watch->named);
    free(path);
    return store_peek(watch->store, activity);
}

void watch_begin(struct watch *watch, const char *store)
{
    uint64_t now = clock_now();
    *watch = (struct watch){.named = store, .began_at = now, .polled_at = now};
    peek(watch, &watch->before);
}

/* A writer resets the counters before it signs them, and can be seen or killed in between. */
static bool is_new_writer(const struct watch *watch, const struct store_activity *activity)
{
    return activity->generation > 0 && (activity->generation != watch->before.generation ||
                                        activity->writer_pid != watch->before.writer_pid);
}

void watch_poll(struct watch *watch)
{
    struct store_activity activity;
    bool readable = peek(watch, &activity) == CONCORDIA_OK;
    uint64_t now = clock_now();
    watch->quiet_ns += min_u64(now - watch->polled_at, LONGEST_GAP_NS);
    watch->polled_at = now;
    if (!readable || !is_new_writer(watch, &activity))
        return;

    if (!watch->opened || pause_is_in_force(activity.pause) ||
        activity.counters[COUNTER_SEALED] != watch->counters[COUNTER_SEALED] ||
        activity.counters[COUNTER_REPLAYED_CALLS] != watch->counters[COUNTER_REPLAYED_CALLS])
        watch->quiet_ns = 0;
    watch->opened = true;
    watch->is_automatic = activity.is_automatic;
    watch->writer_alive = activity.writer_alive;
    watch->note = activity.note;
    watch->medium = activity.medium;
    watch->generation = activity.generation;
    memcpy(watch->counters, activity.counters, sizeof watch->counters);
}
