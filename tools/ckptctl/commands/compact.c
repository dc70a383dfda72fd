/* ckptctl rm and compact: freeing room in a store that has no writer. */
#include <inttypes.h>

#include "base/text.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/progress.h"
#include "tools/ckptctl/common/stores.h"

static bool as_json, erasing;

static int open_for_maintenance(const char *path, struct store **store)
{
    struct store_request request;
    int status = maintenance_request(path, &request);
    return status ? status : store_open(&request, store);
}

static int compact(struct store *store)
{
    int status = store_compact(store, erasing, progress_begin(erasing ? "erasing" : "compacting"));
    progress_end();
    return status;
}

/* In one epoch, which repeats the newest one's step. */
static int drop_objects(struct store *store, char **names, size_t count)
{
    struct store_change *changes = calloc(count + 1, sizeof *changes);
    int status = changes ? CONCORDIA_OK : fail_memory();
    for (size_t i = 0; i < count && !status; i++) {
        changes[i] = (struct store_change){RECORD_DROP, .name = names[i]};
        if (store_stat(store, names[i], &(struct object_facts){0}))
            status = fail(CONCORDIA_SYSTEM, "%s; nothing was removed", error_message());
    }
    if (!status)
        status = store_append(store, changes, count);
    free(changes);
    if (status)
        return status;
    store_end_epoch(store, store_sealed(store).step);
    return store_seal(store);
}

static int report_removal(struct store *store, uint64_t objects, uint64_t bytes)
{
    uint64_t epoch = store_sealed(store).epoch;
    if (as_json)
        return print_json(json_pack("{so so so sb}", "objects", json_count(objects), "live_bytes",
                                    json_count(bytes), "epoch", json_count(epoch), "erased",
                                    erasing));
    printf("%s %s of %s in epoch %" PRIu64 ".\n", erasing ? "Removed and erased" : "Removed",
           count_text(objects, "object").text, size_text(bytes).text, epoch);
    return CONCORDIA_OK;
}

static int run_rm(char **operands)
{
    struct store *store;
    int status = open_for_maintenance(operands[0], &store);
    if (status)
        return exit_code(status);
    size_t count = 0;
    while (operands[1 + count])
        count++;
    const struct catalog *catalog = &store->catalog;
    uint64_t objects = catalog->objects.count, bytes = catalog->usage.live_bytes;
    status = drop_objects(store, operands + 1, count);
    if (!status && erasing && (status = compact(store)))
        error_set("removed, but not erased (`ckptctl compact --erase` does that): %s",
                  error_message());
    if (!status)
        status = report_removal(store, objects - catalog->objects.count,
                                bytes - catalog->usage.live_bytes);
    store_close(store, true);
    return exit_code(status);
}

static int run_compact(char **operands)
{
    struct store *store;
    int status = open_for_maintenance(operands[0], &store);
    if (status)
        return exit_code(status);
    const _Atomic uint64_t *counters = store->activity->counters;
    uint64_t before = counters[COUNTER_USED_BYTES];
    status = compact(store);
    if (!status && as_json)
        status = print_json(json_pack("{so so so sb}", "used_bytes_before", json_count(before),
                                      "used_bytes", json_count(counters[COUNTER_USED_BYTES]),
                                      "moved_bytes", json_count(counters[COUNTER_MOVED_BYTES]),
                                      "erased", erasing));
    else if (!status)
        printf("Moved %s. The store used %s, and now uses %s%s.\n",
               size_text(counters[COUNTER_MOVED_BYTES]).text, size_text(before).text,
               size_text(counters[COUNTER_USED_BYTES]).text, erasing ? "; the rest is zeros" : "");
    store_close(store, true);
    return exit_code(status);
}

const struct command rm_command = {
    .name = "rm",
    .summary = "remove objects from a store",
    .description =
        "Drops all the named objects in one new epoch, or none if one is missing. Earlier\n"
        "epochs still hold them, unless they are erased. The store must have no writer.",
    .options =
        (const struct command_option[]){
            {"erase", &switch_type, &erasing, "then do as `ckptctl compact --erase` does"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_OBJECTS,
    .run = run_rm,
};

const struct command compact_command = {
    .name = "compact",
    .summary = "give up a store's history, and pack what is left",
    .description =
        "Keeps the newest epoch alone, in as few segments as it needs. The file keeps its\n"
        "size. The store must have no writer; one that has cleans itself.",
    .options =
        (const struct command_option[]){
            {"erase", &switch_type, &erasing, "also zero every byte that the newest epoch lacks"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = run_compact,
};
