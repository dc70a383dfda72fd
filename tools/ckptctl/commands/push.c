/* ckptctl push: copying a store to an object store, once or as it goes. */
#include <inttypes.h>
#include <signal.h>

#include "base/text.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/replication/crew.h"
#include "tools/ckptctl/replication/lag.h"

#define POLL_NS (100 * NS_PER_MS)

static struct {
    bool follow, force, json;
    const char *ranks;
    uint64_t interval_ns, timeout_ns;
} options = {.timeout_ns = REPLICA_TIMEOUT_NS};

static json_t *result_json(const struct member *member, const struct push_result *result)
{
    return json_pack("{so so so so so}", "store", json_text(member->path), "url",
                     json_text(member->location.url), "held", json_commit(&result->newest),
                     "oldest_epoch", json_count(result->oldest.epoch), "sent_bytes",
                     json_count(result->sent_bytes));
}

static void report(const struct member *member, const struct push_result *result)
{
    if (options.json) {
        print_json_line(result_json(member, result));
    } else {
        print_plain(stdout, member->location.url, strlen(member->location.url));
        if (result->newest.epoch)
            printf(" holds %s, up to step %" PRIu64 "; sent %s.\n",
                   epochs_text(result->oldest.epoch, result->newest.epoch).text,
                   result->newest.step, size_text(result->sent_bytes).text);
        else
            puts(" holds nothing, since nothing is sealed yet.");
    }
    fflush(stdout);
}

/* Until a signal, after which it pushes once more; a second signal ends that too. */
static int follow(struct crew *crew)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    int status = crew_start(crew);
    if (status)
        say("%s", error_message());
    while (!status && sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = POLL_NS}) < 0)
        status = crew->refusal;
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return status ? status : crew_finish(crew, clock_now() + options.timeout_ns);
}

static int run_push(char **operands)
{
    if (options.interval_ns && !options.follow)
        return usage_error(&push_command, "--interval is for --follow");
    struct crew crew = {.interval_ns = options.interval_ns ? options.interval_ns : PUSH_INTERVAL_NS,
                        .timeout_ns = options.timeout_ns,
                        .replaces = options.force,
                        .report = report};
    int status = replica_set_init(&crew.set, operands[0], operands[1], options.ranks);
    if (status)
        return exit_code(status);
    crew_init(&crew);
    status = options.follow ? follow(&crew) : crew_finish(&crew, NEVER);
    crew_dismiss(&crew, true);
    return status <= CONCORDIA_LOCKED ? status : EXIT_FAILURE; /* the crew has said why */
}

const struct command push_command = {
    .name = "push",
    .summary = "replicate a store to an S3-compatible object store",
    .description =
        "Sends what has changed in STORE, or in a group's folder, to s3://BUCKET/PREFIX. The\n"
        "AWS_* variables give the credentials and the server. It never holds up a running\n"
        "writer, and if it is cut short the replica keeps the epoch that it had.",
    .options =
        (const struct command_option[]){
            {"follow", &switch_type, &options.follow, "keep pushing, until SIGINT or SIGTERM"},
            {"interval", &seconds_type, &options.interval_ns,
             "between the pushes of --follow (default: 1)"},
            {"force", &switch_type, &options.force,
             "replace another store's replica, or a damaged one"},
            {"ranks", &rank_list_type, &options.ranks,
             "this machine's (default: the launcher's rank, or all)"},
            {"timeout", &seconds_type, &options.timeout_ns,
             "give up on a server that fails for so long (default: 30)"},
            {"json", &switch_type, &options.json, "print a line of JSON for each push"},
            {0},
        },
    .operands = OPERANDS_STORE_URL,
    .run = run_push,
};
