/* ckptctl pull: making a store, or a group's, from a replica. */
#include "store/replica/pull.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/replication/crew.h"
#include "tools/ckptctl/replication/lag.h"

static struct {
    bool force, json;
    const char *ranks;
    uint64_t timeout_ns;
} options = {.timeout_ns = REPLICA_TIMEOUT_NS};

static int report(const struct member *member, const struct pull_result *result)
{
    if (options.json)
        return print_json_line(json_pack("{so so so so so}", "store", json_text(member->path),
                                         "url", json_text(member->location.url), "held",
                                         json_commit(&result->newest), "oldest_epoch",
                                         json_count(result->oldest_epoch), "received_bytes",
                                         json_count(result->received_bytes)));
    print_plain(stdout, member->path, strlen(member->path));
    printf(" holds %s, up to step %" PRIu64 "; received %s.\n",
           epochs_text(result->oldest_epoch, result->newest.epoch).text, result->newest.step,
           size_text(result->received_bytes).text);
    return CONCORDIA_OK;
}

static int pull_all(const struct replica_set *set, struct members *members)
{
    struct patience patience = {options.timeout_ns, options.timeout_ns, .deadline = NEVER};
    int status = members_there(set, &patience, false, members);
    if (!status && members->count == 0)
        return fail(CONCORDIA_NOT_FOUND, "there is no replica%s at %s",
                    options.ranks ? " of those ranks" : "", set->location.url);
    size_t missing = 0;
    for (size_t i = 0; i < members->count; i++)
        missing += access(members->items[i].path, F_OK) != 0;
    for (const struct member *member = members->items;
         !status && member < members->items + members->count; member++) {
        if (missing > 0 && !options.force && access(member->path, F_OK) == 0) {
            say("%s is there already, and is left as it is", member->path);
            continue;
        }
        struct pull_result result;
        status = replica_pull(member, &patience, options.force, &result);
        if (!status)
            status = report(member, &result);
    }
    return status;
}

static int run_pull(char **operands)
{
    struct replica_set set;
    struct members members = {0};
    int status = replica_set_init(&set, operands[1], operands[0], options.ranks);
    if (!status)
        status = pull_all(&set, &members);
    members_free(&members);
    return exit_code(status);
}

const struct command pull_command = {
    .name = "pull",
    .summary = "make a store from its replica",
    .description =
        "Makes STORE, or the missing stores of a group's folder, from the replica at\n"
        "s3://BUCKET/PREFIX. Every byte is verified, and a store appears whole or not at all.",
    .options =
        (const struct command_option[]){
            {"force", &switch_type, &options.force, "replace a store that has no writer"},
            {"ranks", &rank_list_type, &options.ranks,
             "this machine's (default: the launcher's rank, or all)"},
            {"timeout", &seconds_type, &options.timeout_ns,
             "give up on a server that fails for so long (default: 30)"},
            {"json", &switch_type, &options.json, "print a line of JSON for each store"},
            {0},
        },
    .operands = OPERANDS_URL_STORE,
    .run = run_pull,
};
