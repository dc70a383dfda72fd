/* ckptctl status: what a store holds and what its writer is doing. It prints no object's bytes. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/command.h"
#include "tools/ckptctl/output.h"

static bool as_json;

static uint64_t sealed_age(const struct store_summary *store)
{
    uint64_t now = clock_wall();
    return now - min_u64(now, store->sealed_wall_ns);
}

static json_t *status_json(const char *path, const struct store_summary *store)
{
    const struct store_activity *activity = &store->activity;
    json_t *sealed = store->sealed.epoch == 0
                         ? json_null()
                         : json_pack("{so so so so}", "epoch", json_count(store->sealed.epoch),
                                     "step", json_count(store->sealed.step), "history",
                                     json_count(store->sealed.history), "age_seconds",
                                     json_seconds(sealed_age(store)));
    json_t *writer =
        json_pack("{sb si so}", "alive", activity->writer_alive, "pid", activity->writer_pid,
                  "generation", json_count(activity->generation));
    json_t *report = json_object();
    json_object_set_new(report, "path", json_text(path));
    json_object_set_new(report, "identity", json_text(store->identity));
    json_object_set_new(report, "format_version", json_count(store->format_version));
    json_object_set_new(report, "writer", writer);
    json_object_set_new(report, "sealed", sealed);
    json_object_set_new(report, "capacity_bytes", json_count(store->capacity));
    json_object_set_new(report, "used_bytes", json_count(store->used_bytes));
    json_object_set_new(report, "live_bytes", json_count(store->live_bytes));
    json_object_set_new(report, "objects", json_count(store->object_count));
    json_object_set_new(report, "medium", json_text(store->in_memory ? "memory" : "file"));
    json_object_set_new(report, "survives", json_pack("[ss]", "process-crash", "gpu-fault"));
    json_object_set_new(report, "counters", json_counters(activity->counters));
    return report;
}

static void print_status(const char *path, const struct store_summary *store)
{
    const struct store_activity *activity = &store->activity;
    print_field("store", "%s (format %" PRIu32 ")", path, store->format_version);
    print_field("identity", "%s", store->identity);
    print_field("writer", "%sprocess %d, generation %" PRIu64,
                activity->writer_alive ? "" : "none; the last was ", activity->writer_pid,
                activity->generation);
    if (store->sealed.epoch)
        print_field("sealed", "epoch %" PRIu64 ", step %" PRIu64 ", %s ago", store->sealed.epoch,
                    store->sealed.step, duration_text(sealed_age(store)).text);
    else
        print_field("sealed", "nothing yet");
    print_field("fill", "%s of %s (%.0f%%); %s live in %s", size_text(store->used_bytes).text,
                size_text(store->capacity).text,
                100.0 * (double)store->used_bytes / (double)store->capacity,
                size_text(store->live_bytes).text, count_text(store->object_count, "object").text);
    print_field("survives", "a process crash or a GPU fault; not %s",
                store->in_memory ? "a reboot (it is in memory)"
                                 : "a power loss (it is not synced to disk)");

    printf("\nCounters of the %s writer:\n", activity->writer_alive ? "current" : "last");
#define X(id, name, meaning) \
    printf("  %-19s %15" PRIu64 "  %s\n", name, activity->counters[COUNTER_##id], meaning);
    STORE_COUNTERS(X)
#undef X
}

static int report_status(char **operands)
{
    struct store_summary store;
    int status = store_inspect(operands[0], &store);
    if (!status && as_json)
        status = print_json(status_json(operands[0], &store));
    else if (!status)
        print_status(operands[0], &store);
    return exit_code(status);
}

const struct command status_command = {
    .name = "status",
    .summary = "describe a store and its writer",
    .description = "Prints a store's identity, its newest sealed epoch, how full it is and its "
                   "writer's\ncounters. It is safe beside a running writer, and needs no GPU.",
    .options =
        (const struct command_option[]){
            {"json", &switch_type, &as_json, "print the report as JSON"},
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = report_status,
};
