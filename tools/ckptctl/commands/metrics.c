/* ckptctl metrics: a store in Prometheus's text format. */
#include <inttypes.h>

#include "base/clock.h"
#include "store/inspect.h"
#include "tools/ckptctl/commands/status_watch.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/stores.h"
#include "tools/ckptctl/replication/lag.h"

static bool with_objects;
static const char *store_path;

/* A byte that is not text appears as \xNN, and then so does a backslash, to keep names apart. */
static void print_label(const char *label, const char *text)
{
    bool plain = is_plain(text);
    printf("%s=\"", label);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (!plain && (*at < ' ' || *at > '~' || *at == '\\'))
            printf("\\\\x%02x", *at);
        else
            printf(*at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    putchar('"');
    if (!plain)
        printf(",%s_escaped=\"true\"", label);
}

static void describe(const char *name, const char *type, const char *help)
{
    printf("# HELP concordia_%s %s\n# TYPE concordia_%s %s\n", name, help, name, type);
}

/* Leaves the labels open. */
static void begin_sample(const char *name)
{
    printf("concordia_%s{", name);
    print_label("store", store_path);
}

static void print_count(const char *name, const char *type, const char *help, uint64_t value)
{
    describe(name, type, help);
    begin_sample(name);
    printf("} %" PRIu64 "\n", value);
}

static void print_seconds(const char *name, const char *type, const char *help, uint64_t ns)
{
    describe(name, type, help);
    begin_sample(name);
    printf("} %" PRIu64 ".%09" PRIu64 "\n", ns / NS_PER_S, ns % NS_PER_S);
}

static void print_gauges(const struct store_summary *store)
{
    const struct store_activity *activity = &store->activity;
    describe("store_info", "gauge", "what the store is");
    begin_sample("store_info");
    putchar(',');
    print_label("identity", store->identity);
    printf(",medium=\"%s\",persistent=\"%s\"} 1\n", medium_name(activity->medium),
           activity->medium.persistent ? "true" : "false");

    const struct {
        const char *name, *help;
        uint64_t value;
    } gauges[] = {
        {"writer_alive", "whether a program is writing the store", activity->writer_alive},
        {"writer_generation", "writers that have opened it", activity->generation},
        {"capacity_bytes", "its size", activity->capacity},
        {"used_bytes", "room that the newest epoch and the journal take", store->used_bytes},
        {"live_bytes", "object bytes in the newest epoch", store->live_bytes},
        {"cache_bytes", "those that may be evicted", store->cache_bytes},
        {"objects", "objects in the newest epoch", store->object_count},
        {"epoch", "the newest sealed epoch", store->sealed.epoch},
        {"step", "its step", store->sealed.step},
        {"oldest_epoch", "the oldest that is retained", store->oldest_epoch},
        {"lag_commits", "commits that are neither sealed nor void yet",
         commits_in_flight(activity->counters)},
        {"unprotected_bytes", "device memory that automatic mode cannot log",
         activity->counters[COUNTER_UNPROTECTED_BYTES]},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        print_count(gauges[i].name, "gauge", gauges[i].help, gauges[i].value);
    print_seconds("sealed_timestamp_seconds", "gauge", "when the newest epoch was sealed",
                  store->sealed_wall_ns);
}

static void print_replica(const struct replica_lag *lag)
{
    if (!lag->note.version)
        return;
    describe("replica_info", "gauge", "where it was last pushed or pulled, and the last error");
    begin_sample("replica_info");
    putchar(',');
    print_label("url", lag->note.url);
    putchar(',');
    print_label("error", lag->note.error);
    puts("} 1");
    print_count("replica_epoch", "gauge", "the newest epoch that the replica is known to hold",
                lag->note.held.epoch);
    print_count("replica_lag_epochs", "gauge", "sealed epochs that it lacks", lag->epochs);
    print_seconds("replica_lag_seconds", "gauge", "the work that they stand for", lag->ns);
    print_count("replica_failures", "gauge", "pushes that have failed since one succeeded",
                lag->note.failures);
    print_count("replica_sent_bytes_total", "counter", "bytes that pushes have sent",
                lag->note.sent_bytes);
}

static void print_total(const char *counter, const char *help, uint64_t value)
{
    char name[64];
    const char *ns = strstr(counter, "_ns");
    if (ns) {
        snprintf(name, sizeof name, "%.*s_seconds_total", (int)(ns - counter), counter);
        print_seconds(name, "counter", help, value);
    } else {
        snprintf(name, sizeof name, "%s_total", counter);
        print_count(name, "counter", help, value);
    }
}

static void print_objects(const struct store_listing *listing, size_t count)
{
    describe("object_size_bytes", "gauge", "an object's size");
    for (size_t i = 0; i < count; i++) {
        begin_sample("object_size_bytes");
        putchar(',');
        print_label("object", listing[i].name);
        printf("} %" PRIu64 "\n", listing[i].facts.size);
    }
}

static int print_metrics(struct store *store, char **names)
{
    (void)names;
    struct store_summary summary;
    struct replica_lag lag;
    struct store_listing *listing = NULL;
    size_t count = 0;
    int status = store_summarise(store, &summary);
    if (!status)
        status = replica_lag_read(store, &lag);
    if (!status && with_objects)
        status = store_list(store, &listing, &count);
    hold_drop(&store->medium);
    if (!status) {
        print_gauges(&summary);
        print_replica(&lag);
#define X(id, name, meaning)           \
    if (counter_adds_up(COUNTER_##id)) \
        print_total(name, meaning, summary.activity.counters[COUNTER_##id]);
        STORE_COUNTERS(X)
#undef X
    }
    if (!status && with_objects)
        print_objects(listing, count);
    store_listing_free(listing, count);
    return status;
}

static int run_metrics(char **operands)
{
    store_path = operands[0];
    return exit_code(with_reader(store_path, 0, print_metrics, NULL));
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print a store's figures for Prometheus",
    .description =
        "Prints the store's state and its writer's counters in Prometheus's text format,\n"
        "as for node_exporter's textfile collector. It is safe beside a running writer.",
    .options =
        (const struct command_option[]){
            {"objects", &switch_type, &with_objects,
             "also each object's size, labelled by its name"},
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = run_metrics,
};
