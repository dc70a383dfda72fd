/* ckptctl run: starts a program under the preload library, and starts it again if it fails. */
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/environment.h"
#include "tools/ckptctl/servers/lookout.h"
#include "tools/ckptctl/servers/servers.h"
#include "tools/ckptctl/supervision/restarts.h"

/* As in the shell. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

static struct {
    const char *store, *replica, *replica_ranks;
    uint64_t size, every;
    bool softgpu;
    struct restart_policy policy;
} options = {.policy.restarts = 3};

static int check_options(char *const argv[])
{
    const char *server = server_name(argv);
    if ((options.policy.heartbeat_ns || options.policy.standby_gpus) && !options.policy.standby)
        return fail(CONCORDIA_INVALID, "--heartbeat and --standby-gpus are for --standby");
    if (options.policy.heartbeat_ns && options.policy.heartbeat_ns < HEARTBEAT_LEAST_NS)
        return fail(CONCORDIA_INVALID, "--heartbeat must be 0.1 seconds or more");
    if (options.policy.standby && options.policy.restarts == 0)
        return fail(CONCORDIA_INVALID,
                    "--standby needs --restarts of 1 or more, since a takeover is one");
    if (options.replica_ranks && !options.replica)
        return fail(CONCORDIA_INVALID, "--replica-ranks is for --replica");
    if (options.policy.standby && server)
        return fail(CONCORDIA_INVALID,
                    "%s cannot have a standby, which is for programs that use the C API or the "
                    "Python package themselves",
                    server);
    return CONCORDIA_OK;
}

static int prepare(struct run *run, bool *has_default_store)
{
    struct settings settings;
    int status = check_options(run->argv);
    if (!status)
        status = settings_read(&settings);
    if (status)
        return status;
    const char *named = options.store ? options.store : settings.store;
    *has_default_store = !named;
    /* The program may change its folder before it opens the store. */
    status = named ? path_anchor(named, &run->store) : store_default_path(run->argv, &run->store);
    if (!status)
        status = environment_set("CONCORDIA_STORE", run->store);
    if (!status)
        status = server_prepare(&run->argv, &settings);
    run->policy.hides_failure = server_hides_failure(run->argv);
    if (!status)
        status = environment_prepare(options.size, options.every, options.softgpu);
    if (!status && options.replica)
        status =
            replication_open(run->store, options.replica, options.replica_ranks, &run->replication);
    return status ? status : supervisor_begin();
}

/* One for each context. */
static void remove_automatic_stores(const char *first)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", first);
    for (unsigned next = 1; store_is_automatic(path) && medium_remove(path) == CONCORDIA_OK; next++)
        snprintf(path, sizeof path, "%s.%u", first, next);
}

/* A default store holds memory under a name that the user never chose, so it is pointed out. */
static void mention_store(const struct run *run)
{
    struct store_activity store;
    struct stat info;
    bool is_automatic = store_peek(run->store, &store) == CONCORDIA_OK && store.is_automatic;
    if (is_automatic && store.note.ending == ENDING_CLEAN && !store.writer_alive)
        remove_automatic_stores(run->store);
    else if (is_automatic && (store.note.ending != ENDING_NONE || store.note.why[0]))
        say("the next run will start cold; to free the store's memory: rm %s", run->store);
    else if (run->replication && stat(run->store, &info) == 0)
        say("the same command will resume from %s, or else from its replica; to start afresh, "
            "remove that and give another URL",
            run->store);
    else if (stat(run->store, &info) == 0)
        say("the same command will resume from its store; to start afresh and free the memory: "
            "rm %s%s",
            S_ISDIR(info.st_mode) ? "-r " : "", run->store);
    else if (!run->stop_signal)
        say("%s opened no store at %s, so nothing was kept", run->argv[0], run->store);
}

static int run_prepared(struct run *run, bool has_default_store)
{
    if (has_default_store)
        say("the store is %s", run->store);
    if (!server_name(run->argv))
        lookout_start();
    int status = run_with_restarts(run);
    if (status) {
        say("%s", error_message());
        return status == CONCORDIA_NOT_FOUND ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    }
    if (has_default_store)
        mention_store(run);
    return run_exit_code(run);
}

static int run_program(char **argv)
{
    struct run run = {.argv = argv, .policy = options.policy};
    bool has_default_store = false;
    int status = prepare(&run, &has_default_store);
    int code = status ? exit_code(status) : run_prepared(&run, has_default_store);
    replication_close(run.replication);
    free(run.store);
    if (run.stop_signal == SIGINT && code == 128 + SIGINT)
        supervisor_die(SIGINT);
    return code;
}

static bool read_gpus(const char *text, void *field)
{
    *(const char **)field = text;
    return *text && !strchr(text, ' ');
}

static const struct value_type gpus_type = {"LIST", "GPUs, such as 1 or 2,3", read_gpus};

const struct command run_command = {
    .name = "run",
    .summary = "run a program under Concordia, and restart it if it fails",
    .description =
        "Runs COMMAND with the preload library and a store, and starts it again if it crashes or\n"
        "exits with an error. A program that does not call Concordia is replayed up to its last\n"
        "commit. Signals are passed on, and the exit status is the program's.",
    .options =
        (const struct command_option[]){
            {"store", &path_type, &options.store,
             "the store (default: $CONCORDIA_STORE, or a file in\n" STORE_DEFAULT_ROOT
             " for this user, folder and command)"},
            {"size", &size_type, &options.size, "the size of a new store (default: up to 1G)"},
            {"restarts", &count_type, &options.policy.restarts,
             "restart at most N times (default: 3)"},
            EVERY_OPTION(&options.every),
            {"stall-timeout", &seconds_type, &options.policy.stall_ns,
             "kill and restart a program that has opened its store\n"
             "but seals nothing for S seconds (default: never)"},
            {"standby", &switch_type, &options.policy.standby,
             "keep a second process that follows the store, and\n"
             "takes over in place of a restart"},
            {"standby-gpus", &gpus_type, &options.policy.standby_gpus,
             "the standby's CUDA_VISIBLE_DEVICES; the two trade\n"
             "places at each takeover (default: the writer's)"},
            {"heartbeat", &seconds_type, &options.policy.heartbeat_ns,
             "with --standby: replace a process that has been\n"
             "stopped for S seconds (default: 0.5)"},
            {"replica", &url_type, &options.replica,
             "push the store there as it changes, and pull it\n"
             "when it is missing"},
            {"replica-ranks", &rank_list_type, &options.replica_ranks,
             "the ranks of a group that run on this machine"},
            {"softgpu", &switch_type, &options.softgpu, "emulate a GPU on the CPU"},
            {0},
        },
    .operands = OPERANDS_PROGRAM,
    .run = run_program,
};
