/* ckptctl status: what a store holds and what its writer is doing. It prints no object's bytes. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/commands/status_watch.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/stores.h"
#include "tools/ckptctl/replication/lag.h"

static bool as_json, watching;
static uint64_t interval_ns, line_count;

static uint64_t sealed_age(const struct store_summary *store)
{
    uint64_t now = clock_wall();
    return now - min_u64(now, store->sealed_wall_ns);
}

static bool is_replayable(const struct store_summary *store)
{
    const struct run_note *note = &store->activity.note;
    return store->sealed.epoch > 0 && note->ending == ENDING_NONE && !note->why[0];
}

/* NULL if there is no more to say than that nothing is sealed. */
static const char *why_cold(const struct run_note *note)
{
    return note->why[0] ? note->why : note->ending == ENDING_CLEAN ? "it ended cleanly" : NULL;
}

/* A dead writer's time ends with its last commit. */
static double automatic_overhead(const struct store_activity *activity)
{
    uint64_t began_at = activity->counters[COUNTER_OPENED_AT_NS];
    uint64_t now = activity->writer_alive ? clock_now() : activity->counters[COUNTER_SEALED_AT_NS];
    uint64_t spent = activity->counters[COUNTER_AUTO_COMMIT_NS];
    return spent ? (double)spent / (double)max_u64(now - min_u64(now, began_at), spent) : 0;
}

static json_t *automatic_json(const struct store_summary *store)
{
    uint64_t interval = store->activity.counters[COUNTER_AUTO_INTERVAL_NS];
    if (!store->activity.is_automatic)
        return json_null();
    return json_pack("{so sf sb so}", "interval_seconds",
                     interval ? json_seconds(interval) : json_null(), "overhead",
                     automatic_overhead(&store->activity), "replayable", is_replayable(store),
                     "why_cold", json_text(why_cold(&store->activity.note)));
}

static void print_automatic(const struct store_summary *store)
{
    const struct store_activity *activity = &store->activity;
    const uint64_t *counters = activity->counters;
    if (is_replayable(store))
        print_field("next run", "replays up to step %" PRIu64, store->sealed.step);
    else if (why_cold(&activity->note))
        print_field("next run", "starts cold: %s", why_cold(&activity->note));
    if (counters[COUNTER_AUTO_INTERVAL_NS])
        print_field("interval",
                    "%s between the last two commits; all have taken %.2f%% of the time",
                    duration_text(counters[COUNTER_AUTO_INTERVAL_NS]).text,
                    100 * automatic_overhead(activity));
    else
        print_field("interval", "unknown until the second commit");
    if (counters[COUNTER_UNPROTECTED_BYTES])
        print_field("unprotected", "%s of device memory; the program's standard error names it",
                    size_text(counters[COUNTER_UNPROTECTED_BYTES]).text);
}

static void print_tracing(const struct store_activity *activity)
{
    uint64_t traced = activity->counters[COUNTER_TRACED_EPOCHS];
    uint64_t opaque = activity->counters[COUNTER_OPAQUE_EPOCHS];
    if (traced + opaque > 0)
        print_field("tracing", "%" PRIu64 " of %s%s%s", traced,
                    count_text(traced + opaque, "commit").text,
                    opaque ? "; the last to be hashed instead: " : "", activity->opaque_reason);
}

static void print_survival(struct medium_traits medium)
{
    print_field("medium", "%s%s", medium_name(medium), medium.is_device ? " (devdax)" : "");
    if (medium.persistent)
        print_field("survives", "a process crash, a GPU fault or a power loss");
    else
        print_field("survives", "a process crash or a GPU fault; not %s",
                    medium.kind == MEDIUM_MEMORY ? "a reboot (it is in memory)"
                                                 : "a power loss (it is not persistent memory)");
}

static json_t *status_json(const char *path, const struct store_summary *store,
                           const struct replica_lag *lag)
{
    const struct store_activity *activity = &store->activity;
    json_t *sealed = store->sealed.epoch == 0
                         ? json_null()
                         : json_pack("{so so so so}", "epoch", json_count(store->sealed.epoch),
                                     "step", json_count(store->sealed.step), "history",
                                     json_count(store->sealed.history), "age_seconds",
                                     json_seconds(sealed_age(store)));
    json_t *writer =
        json_pack("{sb si so so}", "alive", activity->writer_alive, "pid", activity->writer_pid,
                  "generation", json_count(activity->generation), "state",
                  json_text(activity->writer_alive ? pause_name(activity->pause) : NULL));
    json_t *report = json_object();
    json_object_set_new(report, "store", json_text(path));
    json_object_set_new(report, "identity", json_text(store->identity));
    json_object_set_new(report, "format_version", json_count(store->format_version));
    json_object_set_new(report, "writer", writer);
    json_object_set_new(report, "sealed", sealed);
    json_object_set_new(report, "capacity_bytes", json_count(store->activity.capacity));
    json_object_set_new(report, "used_bytes", json_count(store->used_bytes));
    json_object_set_new(report, "live_bytes", json_count(store->live_bytes));
    json_object_set_new(report, "objects", json_count(store->object_count));
    json_object_set_new(report, "object_limit", json_count(store->object_limit));
    json_object_set_new(report, "cache_bytes", json_count(store->cache_bytes));
    json_object_set_new(report, "oldest_epoch", json_count(store->oldest_epoch));
    json_object_set_new(report, "medium", json_text(medium_name(activity->medium)));
    json_object_set_new(report, "survives",
                        json_pack("[sss*]", "process-crash", "gpu-fault",
                                  activity->medium.persistent ? "power-loss" : NULL));
    json_object_set_new(report, "replica", replica_lag_json(lag));
    json_object_set_new(report, "automatic", automatic_json(store));
    json_object_set_new(report, "opaque_reason",
                        json_text(*activity->opaque_reason ? activity->opaque_reason : NULL));
    json_object_set_new(report, "counters", json_counters(activity->counters));
    return report;
}

static void print_status(const char *path, const struct store_summary *store,
                         const struct replica_lag *lag)
{
    const struct store_activity *activity = &store->activity;
    print_field("store", "%s (format %" PRIu32 ")", path, store->format_version);
    print_field("identity", "%s", store->identity);
    print_field("writer", "%sprocess %d, generation %" PRIu64,
                activity->writer_alive ? "" : "none; the last was ", activity->writer_pid,
                activity->generation);
    if (pause_is_in_force(activity->pause))
        print_field("program", "%s", pause_description(activity->pause));
    if (store->sealed.epoch)
        print_field("sealed", "epoch %" PRIu64 ", step %" PRIu64 ", %s ago", store->sealed.epoch,
                    store->sealed.step, duration_text(sealed_age(store)).text);
    else
        print_field("sealed", "nothing yet");
    if (store->sealed.epoch)
        print_field("retained", "%s", epochs_text(store->oldest_epoch, store->sealed.epoch).text);
    print_field("fill", "%s of %s (%.0f%%); %s live in %s", size_text(store->used_bytes).text,
                size_text(store->activity.capacity).text,
                100.0 * (double)store->used_bytes / (double)store->activity.capacity,
                size_text(store->live_bytes).text, count_text(store->object_count, "object").text);
    if (store->cache_bytes)
        print_field("cache", "%s of that may be evicted", size_text(store->cache_bytes).text);
    print_survival(activity->medium);
    replica_lag_print(lag);
    if (activity->is_automatic)
        print_automatic(store);
    print_tracing(activity);

    printf("\nCounters of the %s writer:\n", activity->writer_alive ? "current" : "last");
#define X(id, name, meaning) \
    printf("  %-19s %15" PRIu64 "  %s\n", name, activity->counters[COUNTER_##id], meaning);
    STORE_COUNTERS(X)
#undef X
}

static int describe(struct store *store, char **paths)
{
    struct store_summary summary;
    struct replica_lag lag;
    int status = store_summarise(store, &summary);
    if (!status)
        status = replica_lag_read(store, &lag);
    hold_drop(&store->medium);
    if (status || as_json)
        return status ? status : print_json(status_json(paths[0], &summary, &lag));
    print_status(paths[0], &summary, &lag);
    return CONCORDIA_OK;
}

static int report_status(char **operands)
{
    if (watching)
        return exit_code(
            status_watch(operands[0], interval_ns ? interval_ns : NS_PER_S, line_count, as_json));
    if (interval_ns || line_count)
        return usage_error(&status_command, "--interval and --count are for --watch");
    return exit_code(with_reader(operands[0], 0, describe, operands));
}

const struct command status_command = {
    .name = "status",
    .summary = "describe a store and its writer",
    .description = "Prints a store's identity, its newest sealed epoch, how full it is and its "
                   "writer's\ncounters. It is safe beside a running writer, and needs no GPU.",
    .options =
        (const struct command_option[]){
            {"watch", &switch_type, &watching,
             "print its commit rate, lag and fill as they change"},
            {"interval", &seconds_type, &interval_ns, "between the lines of --watch (default: 1)"},
            {"count", &positive_type, &line_count, "stop --watch after N lines"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = report_status,
};
