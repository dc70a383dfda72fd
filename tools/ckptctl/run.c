/* ckptctl run: starts a program under the preload library, and starts it again if it fails. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/command.h"
#include "tools/ckptctl/environment.h"
#include "tools/ckptctl/process.h"
#include "tools/ckptctl/watch.h"

#define POLL_NS (50 * NS_PER_MS)
#define GRACE_NS (10 * NS_PER_S)
#define FIRST_BACK_OFF_NS (100 * NS_PER_MS)
#define LONGEST_BACK_OFF_NS (30 * NS_PER_S)

/* As in the shell. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

static struct {
    const char *store;
    uint64_t size, restarts, every, stall_ns;
    bool softgpu;
} options = {.restarts = 3};

struct run {
    char **argv;
    char *store;
    bool default_store;
    struct process process;
    struct watch watch;
    int stop_signal; /* the user's */
};

/* The program may change its folder before it opens the store. */
static int make_absolute(const char *path, char **absolute)
{
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return fail_errno("cannot tell the current folder");
    if (asprintf(absolute, "%s%s%s", folder, *folder ? "/" : "", path) >= 0)
        return CONCORDIA_OK;
    *absolute = NULL;
    return fail_memory();
}

static int prepare(struct run *run)
{
    struct settings settings;
    int status = settings_read(&settings);
    if (status)
        return status;
    const char *named = options.store ? options.store : settings.store;
    run->default_store = !named;
    status = named ? make_absolute(named, &run->store) : store_default_path(run->argv, &run->store);
    if (!status)
        status = environment_set("CONCORDIA_STORE", run->store);
    if (!status && options.every)
        status = environment_set_count("CONCORDIA_EVERY", options.every);
    if (!status)
        status = environment_prepare(options.size, options.softgpu);
    return status ? status : supervisor_begin();
}

static void forward(struct run *run, struct caught_signal caught)
{
    if (caught.number == SIGPIPE) /* our own messages have no reader; the program may be fine */
        return;
    if (signal_means_stop(caught.number))
        run->stop_signal = caught.number;
    /* Ctrl-C has reached a program in our group already. A hang-up may reach us alone. */
    if (!caught.from_terminal || run->process.own_group || caught.number == SIGHUP)
        process_signal(&run->process, caught.number);
}

static void supervise(struct run *run)
{
    while (!process_ended(&run->process)) {
        struct caught_signal caught = supervisor_wait(NULL, options.stall_ns ? POLL_NS : NEVER);
        if (caught.number)
            forward(run, caught);
        watch_poll(&run->watch);
        if (options.stall_ns && run->watch.opened && run->watch.quiet_ns > options.stall_ns) {
            say("%s has sealed nothing for %s; killing it", run->argv[0],
                duration_text(options.stall_ns).text);
            process_end_all(&run->process, 0);
        }
    }
    watch_poll(&run->watch);
}

/* These signals are somebody's request, not a crash. */
static bool was_told_to_stop(const struct run *run)
{
    int status = run->process.wait_status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return run->stop_signal || number == SIGINT || number == SIGTERM || number == SIGHUP ||
           number == SIGPIPE;
}

static void back_off(struct run *run, uint64_t duration)
{
    uint64_t end = clock_now() + duration;
    for (uint64_t now; !run->stop_signal && (now = clock_now()) < end;) {
        struct caught_signal caught = supervisor_wait(NULL, end - now);
        if (caught.number)
            forward(run, caught);
    }
}

static int run_with_restarts(struct run *run)
{
    uint64_t pause = 0;
    for (uint64_t restart = 1; !run->stop_signal; restart++) {
        watch_begin(&run->watch, run->store);
        int status = process_start(&run->process, run->argv, NULL);
        if (status)
            return status;
        supervise(run);
        if (!run->stop_signal && process_exit_code(&run->process) == 0)
            break;
        bool stopped = was_told_to_stop(run);
        process_end_all(&run->process, stopped ? GRACE_NS : 0);
        if (stopped)
            break;
        if (restart > options.restarts) {
            say("%s %s; no restarts are left", run->argv[0], process_fate(&run->process).text);
            break;
        }
        bool progressed = run->watch.counters[COUNTER_SEALED] > 0;
        pause = progressed || !pause ? FIRST_BACK_OFF_NS : min_u64(2 * pause, LONGEST_BACK_OFF_NS);
        say("%s %s; restart %" PRIu64 " of %" PRIu64 " in %s", run->argv[0],
            process_fate(&run->process).text, restart, options.restarts, duration_text(pause).text);
        back_off(run, pause);
    }
    return CONCORDIA_OK;
}

/* A default store holds memory under a name that the user never chose, so it is pointed out. */
static void mention_store(const struct run *run)
{
    if (!run->default_store)
        return;
    if (store_is_automatic(run->store))
        say("the store holds the program's device memory; to free it: rm %s", run->store);
    else if (access(run->store, F_OK) == 0)
        say("the same command will resume from its store; to start afresh and free the memory: "
            "rm %s",
            run->store);
    else if (!run->stop_signal)
        say("%s opened no store at %s, so nothing was kept", run->argv[0], run->store);
}

static int run_prepared(struct run *run)
{
    if (run->default_store)
        say("the store is %s", run->store);
    int status = run_with_restarts(run);
    if (status) {
        say("%s", error_message());
        return status == CONCORDIA_NOT_FOUND ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    }
    mention_store(run);
    return process_exit_code(&run->process);
}

static int run_program(char **argv)
{
    struct run run = {.argv = argv};
    int status = prepare(&run);
    int code = status ? exit_code(status) : run_prepared(&run);
    free(run.store);
    if (run.stop_signal == SIGINT && code == 128 + SIGINT)
        supervisor_die(SIGINT);
    return code;
}

const struct command run_command = {
    .name = "run",
    .summary = "run a program under Concordia, and restart it if it fails",
    .description =
        "Runs COMMAND with the preload library and a store, and starts it again if it crashes or\n"
        "exits with an error. Signals are passed on, and the exit status is the program's.",
    .options =
        (const struct command_option[]){
            {"store", &path_type, &options.store,
             "the store (default: $CONCORDIA_STORE, or a file in\n" STORE_DEFAULT_ROOT
             " for this user, folder and command)"},
            {"size", &size_type, &options.size, "the size of a new store (default: up to 1G)"},
            {"restarts", &count_type, &options.restarts, "restart at most N times (default: 3)"},
            {"every", &positive_type, &options.every,
             "in automatic mode, commit at every Nth boundary\n(default: as often as 1% of the "
             "time allows)"},
            {"stall-timeout", &seconds_type, &options.stall_ns,
             "kill and restart a program that has opened its store\n"
             "but seals nothing for S seconds (default: never)"},
            {"softgpu", &switch_type, &options.softgpu, "emulate a GPU on the CPU"},
            {0},
        },
    .operands = OPERANDS_PROGRAM,
    .run = run_program,
};
