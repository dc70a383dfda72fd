/* ckptctl log: the retained epochs, and what each changed. */
#include <inttypes.h>

#include "base/text.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/stores.h"

#define TRIES 3 /* beside a writer that keeps replacing the journal */

static bool as_json, with_changes;
static uint64_t last_count = UINT64_MAX;

/* The report is gathered first, so that a pager cannot keep the writer's journal from us. */
struct report {
    uint64_t newest;
    json_t *epochs;
    FILE *text;
};

struct change {
    const char *kind;
    uint64_t offset, bytes; /* a write's first byte and its total, or a truncate's size */
};

/* A kind of NULL: the record is nothing that a program asked for. */
static struct change describe(const struct record *record)
{
    const struct extent *extents;
    struct change change = {0};
    for (size_t i = record_extents(record, &extents); i-- > 0;) {
        change.offset = extent_start(&extents[i]);
        change.bytes += extent_end(&extents[i]) - change.offset;
    }
    if (record->header->type == RECORD_WRITE)
        change.kind = "write";
    else if (record->header->type == RECORD_DROP)
        change.kind = "drop";
    else if (record->header->type == RECORD_TRUNCATE)
        change = (struct change){"truncate", .bytes = *(const uint64_t *)record->body};
    else if (record->header->type == RECORD_CACHE)
        change.kind = *(const uint64_t *)record->body ? "cache" : "keep";
    return change;
}

static void add_change(struct report *report, json_t *list, const char *name, struct change change)
{
    if (as_json) {
        json_array_append_new(list, json_pack("{ss so so so}", "kind", change.kind, "name",
                                              json_text(name), "offset", json_count(change.offset),
                                              "bytes", json_count(change.bytes)));
        return;
    }
    char extent[64] = "";
    if (strcmp(change.kind, "write") == 0)
        snprintf(extent, sizeof extent, "%s from %" PRIu64, size_text(change.bytes).text,
                 change.offset);
    else if (strcmp(change.kind, "truncate") == 0)
        snprintf(extent, sizeof extent, "to %" PRIu64, change.bytes);
    fprintf(report->text, "%21s  %-26s ", change.kind, extent);
    print_plain(report->text, name, strlen(name));
    fputc('\n', report->text);
}

static int add_epoch(void *context, const struct seal *seal, const struct records *changes)
{
    struct report *report = context;
    if (report->newest - seal->epoch >= last_count)
        return CONCORDIA_OK;
    struct record record;
    uint64_t count = 0, written = 0;
    for (size_t at = 0; changes && records_next(changes, &at, &record);) {
        struct change change = describe(&record);
        count += change.kind != NULL;
        written += record.header->type == RECORD_WRITE ? change.bytes : 0;
    }

    json_t *list = as_json && with_changes && changes ? json_array() : NULL;
    if (as_json)
        json_array_append_new(
            report->epochs,
            json_pack("{so so so ss so so*}", "epoch", json_count(seal->epoch), "step",
                      json_count(seal->step), "history", json_count(seal->history), "time",
                      time_text(seal->wall_ns).text, "written_bytes",
                      changes ? json_count(written) : json_null(), "changes", list));
    else
        fprintf(report->text, "%10" PRIu64 " %10" PRIu64 "  %s %10s  %s\n", seal->epoch, seal->step,
                time_text(seal->wall_ns).text, changes ? size_text(written).text : "",
                changes ? count_text(count, "change").text : "(only its state is kept)");

    for (size_t at = 0; with_changes && changes && records_next(changes, &at, &record);) {
        struct change change = describe(&record);
        if (change.kind)
            add_change(report, list, record.name, change);
    }
    return CONCORDIA_OK;
}

static int print_log(const char *path)
{
    struct store *store;
    int status = store_open(&(struct store_request){path, .mode = STORE_READ}, &store);
    if (status)
        return status;
    char *text = NULL;
    size_t length;
    struct report report = {store_sealed(store).epoch, json_array(),
                            open_memstream(&text, &length)};
    status = report.epochs && report.text ? store_walk(store, add_epoch, &report) : fail_memory();
    store_close(store, true);
    if (report.text && fclose(report.text) != 0)
        status = fail_memory();

    if (!status && as_json)
        status = print_json(json_pack("{sO}", "epochs", report.epochs));
    else if (!status)
        printf("%10s %10s  %-24s %10s\n%s", "epoch", "step", "sealed", "written", text);
    json_decref(report.epochs);
    free(text);
    return status;
}

static int run_log(char **operands)
{
    int status = CONCORDIA_EXPIRED;
    for (int try = 0; try < TRIES && status == CONCORDIA_EXPIRED; try++)
        status = print_log(operands[0]);
    return exit_code(status);
}

const struct command log_command = {
    .name = "log",
    .summary = "list the epochs that a store retains",
    .description =
        "Prints each epoch that can still be read, oldest first, with its step, its time\n"
        "and how much it wrote. It is safe beside a running writer.",
    .options =
        (const struct command_option[]){
            {"last", &positive_type, &last_count, "only the newest N"},
            {"changes", &switch_type, &with_changes, "also print which objects each changed"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = run_log,
};
