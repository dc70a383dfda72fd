/* ckptctl verify: checking every retained byte, and repairing. */
#include "store/verify.h"

#include <inttypes.h>

#include "base/text.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/progress.h"
#include "tools/ckptctl/common/stores.h"

#define PRINTED_MAX 20

static bool as_json, repairing;

static json_t *range_json(uint64_t first, uint64_t last)
{
    return first == 0 || first > last
               ? json_null()
               : json_pack("{so so}", "first", json_count(first), "last", json_count(last));
}

static json_t *report_json(const struct verification *result)
{
    json_t *damage = json_array();
    for (size_t i = 0; i < result->damage_count; i++) {
        const struct extent *extent = &result->damage[i].extent;
        json_array_append_new(damage,
                              json_pack("{so so so sb}", "name", json_text(result->damage[i].name),
                                        "offset", json_count(extent_start(extent)), "bytes",
                                        json_count(extent_end(extent) - extent_start(extent)),
                                        "in_newest", result->damage[i].in_newest));
    }
    uint64_t good = result->good.epoch;
    json_t *repair =
        result->repaired
            ? json_pack("{so so so}", "dropped_later", range_json(good + 1, result->promised_epoch),
                        "dropped_earlier", range_json(result->oldest_epoch, good - 1), "history",
                        json_count(result->history))
            : json_null();
    return json_pack("{sb sb so so so so so so}", "sound", verification_is_clean(result),
                     "spare_anchor_damaged", result->spare_anchor_damaged, "epochs",
                     range_json(result->oldest_epoch, result->promised_epoch), "checked_bytes",
                     json_count(result->checked_bytes), "journal_damage",
                     json_text(result->journal_damage), "damage", damage, "last_good",
                     good ? json_pack("{so so}", "epoch", json_count(good), "step",
                                      json_count(result->good.step))
                          : json_null(),
                     "repair", repair);
}

static void print_damage(const struct verification *result)
{
    if (result->journal_damage)
        print_field("damaged", "%s", result->journal_damage);
    for (size_t i = 0; i < min_u64(result->damage_count, PRINTED_MAX); i++) {
        const struct damage *damage = &result->damage[i];
        print_field("damaged", "%" PRIu64 " bytes at offset %" PRIu64 "%s of \"%s\"",
                    extent_end(&damage->extent) - extent_start(&damage->extent),
                    extent_start(&damage->extent),
                    damage->in_newest ? "" : ", in earlier epochs only,", damage->name);
    }
    if (result->damage_count > PRINTED_MAX)
        print_field("damaged", "%s, which --json lists",
                    count_text(result->damage_count - PRINTED_MAX, "more extent").text);
}

static void print_remedy(const struct verification *result)
{
    uint64_t good = result->good.epoch;
    if (good == 0) {
        print_field("last good", "none, so it cannot be repaired%s",
                    result->journal_damage ? "" : "; `ckptctl rm` can drop the damaged objects");
        return;
    }
    const char *label = result->repaired ? "dropped" : "--repair drops";
    print_field(result->repaired ? "kept" : "last good", "epoch %" PRIu64 ", step %" PRIu64, good,
                result->good.step);
    if (good < result->promised_epoch)
        print_field(label, "%s, and with that the newest work",
                    epochs_text(good + 1, result->promised_epoch).text);
    if (result->oldest_epoch && result->oldest_epoch < good)
        print_field(label, "%s, from its history",
                    epochs_text(result->oldest_epoch, good - 1).text);
}

static void print_report(const struct verification *result)
{
    if (!verification_is_clean(result)) {
        print_damage(result);
        print_remedy(result);
    } else if (result->newest.epoch == 0) {
        puts("The store is sound, and has no epoch yet.");
    } else {
        printf("The store is sound: %s verified, in %s.\n", size_text(result->checked_bytes).text,
               epochs_text(result->oldest_epoch, result->newest.epoch).text);
    }
    if (result->spare_anchor_damaged)
        puts(repairing ? "One of its two anchors was damaged, and has been written again."
                       : "One of its two anchors is damaged. Any writer, or --repair, mends that.");
}

static int run_verify(char **operands)
{
    struct store_request request = {operands[0], .mode = STORE_READ};
    struct verification result = {0};
    int status = repairing ? maintenance_request(operands[0], &request) : CONCORDIA_OK;
    if (!status)
        status = store_verify(&request, progress_begin("verifying"), &result);
    progress_end();
    if (!status && as_json)
        status = print_json(report_json(&result));
    else if (!status)
        print_report(&result);
    bool sound = verification_is_clean(&result) || result.repaired;
    verification_free(&result);
    return status ? exit_code(status) : sound ? EXIT_SUCCESS : CONCORDIA_DAMAGED;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "check every byte that a store retains",
    .description =
        "Checks the journal, and the objects' bytes in every retained epoch. Without --repair it\n"
        "changes nothing, says what a repair would drop, and is safe beside a running writer.",
    .options =
        (const struct command_option[]){
            {"repair", &switch_type, &repairing,
             "if it is damaged, keep only the last epoch that is whole"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = run_verify,
};
