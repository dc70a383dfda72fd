/* ckptctl run: starts a program under the preload library, and starts it again if it fails. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/exit_status.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/command.h"
#include "tools/ckptctl/environment.h"
#include "tools/ckptctl/servers.h"
#include "tools/ckptctl/supervision/crash_loop.h"
#include "tools/ckptctl/supervision/succession.h"
#include "tools/ckptctl/supervision/watch.h"

#define POLL_NS (50 * NS_PER_MS)
#define GRACE_NS (10 * NS_PER_S)
#define FIRST_BACK_OFF_NS (100 * NS_PER_MS)
#define LONGEST_BACK_OFF_NS (30 * NS_PER_S)

/* As in the shell. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

static struct {
    const char *store, *standby_gpus;
    uint64_t size, restarts, every, stall_ns, heartbeat_ns;
    bool standby, softgpu;
} options = {.restarts = 3};

struct run {
    char **argv;
    char *store;
    bool default_store;
    struct life life; /* with a board only under --standby */
    struct succession succession;
    struct watch watch;
    struct crash_loop loop;
    int stop_signal; /* the user's */
    bool stalled;    /* in its last life */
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

static int check_standby(char *const argv[])
{
    const char *server = server_name(argv);
    if ((options.heartbeat_ns || options.standby_gpus) && !options.standby)
        return fail(CONCORDIA_INVALID, "--heartbeat and --standby-gpus are for --standby");
    if (options.standby && server)
        return fail(CONCORDIA_INVALID,
                    "%s cannot have a standby, which is for programs that use the C API or the "
                    "Python package themselves",
                    server);
    return CONCORDIA_OK;
}

static int prepare(struct run *run)
{
    struct settings settings;
    int status = check_standby(run->argv);
    if (!status)
        status = settings_read(&settings);
    if (status)
        return status;
    const char *named = options.store ? options.store : settings.store;
    run->default_store = !named;
    status = named ? make_absolute(named, &run->store) : store_default_path(run->argv, &run->store);
    if (!status)
        status = environment_set("CONCORDIA_STORE", run->store);
    if (!status)
        status = server_prepare(&run->argv, &settings);
    if (!status)
        status = environment_prepare(options.size, options.every, options.softgpu);
    return status ? status : supervisor_begin();
}

static void forward(struct run *run, struct caught_signal caught)
{
    if (caught.number == SIGPIPE) /* our own messages have no reader; the program may be fine */
        return;
    if (signal_means_stop(caught.number))
        run->stop_signal = caught.number;
    /* Ctrl-C has reached a program in our group already. A hang-up may reach us alone. */
    if (!caught.from_terminal || run->life.process.own_group || caught.number == SIGHUP)
        process_signal(&run->life.process, caught.number);
}

static void kill_life(struct run *run)
{
    if (!life_exists(&run->succession.standby))
        process_end_all(&run->life.process, 0);
    life_end(&run->life);
}

static void supervise(struct run *run)
{
    uint64_t poll_ns = options.standby ? SUCCESSION_POLL_NS : options.stall_ns ? POLL_NS : NEVER;
    run->stalled = false;
    while (!process_ended(&run->life.process)) {
        struct caught_signal caught = supervisor_wait(NULL, poll_ns);
        if (caught.number)
            forward(run, caught);
        watch_poll(&run->watch);
        if (options.stall_ns && run->watch.opened && run->watch.quiet_ns > options.stall_ns) {
            say("%s has sealed nothing for %s; killing it", run->argv[0],
                duration_text(options.stall_ns).text);
            run->stalled = true;
            kill_life(run);
        } else if (run->stop_signal) {
            succession_dismiss(&run->succession);
        } else if (options.standby && !process_ended(&run->life.process) &&
                   succession_tend(&run->succession, &run->life, &run->watch)) {
            kill_life(run);
        }
    }
    watch_poll(&run->watch);
}

/* These signals are somebody's request, not a crash. */
static bool was_told_to_stop(const struct run *run)
{
    int status = run->life.process.wait_status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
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

/*
 * SIGKILL comes from an operator, a drill or the kernel's lack of memory, also through a shell. A
 * replay gives EX_TEMPFAIL when it is the machine that fails, say with a GPU that is full just now.
 * A collective fails for another rank's sake.
 */
static bool failed_by_itself(const struct run *run)
{
    int code = process_exit_code(&run->life.process);
    return run->stalled || (code != 128 + SIGKILL && code != EXIT_COLLECTIVE_FAILED &&
                            !(code == EX_TEMPFAIL && run->watch.is_automatic));
}

/* Never twice in a row, since the life after that starts cold. */
static bool has_diverged(const struct run *run)
{
    return run->watch.note.ending == ENDING_DIVERGED &&
           run->watch.before.note.ending != ENDING_DIVERGED;
}

static int life_exit_code(const struct run *run)
{
    int code = process_exit_code(&run->life.process);
    return code == 0 && !run->stop_signal && server_hides_failure(run->argv) ? EXIT_FAILURE : code;
}

enum fate {
    FATE_FINISHED,
    FATE_STOPPED,
    FATE_DIVERGED,
    FATE_FAILED
};

/* After one life. Of all but a finished program, nothing but a standby is left running. */
static enum fate settle_life(struct run *run)
{
    if (!run->stop_signal && life_exit_code(run) == 0 && !has_diverged(run)) {
        /* It may have left without running its exit handlers. A live writer is another run. */
        if (run->watch.is_automatic && !run->watch.writer_alive)
            run_note_write(run->watch.store, ENDING_CLEAN, NULL);
        return FATE_FINISHED;
    }
    bool stopped = was_told_to_stop(run);
    if (stopped) {
        succession_dismiss(&run->succession);
        process_end_all(&run->life.process, GRACE_NS);
    } else {
        kill_life(run);
    }
    watch_poll(&run->watch);
    /* Its way out is not the journal's way on, and says nothing against the journal. */
    if (stopped && has_diverged(run) &&
        run_note_write(run->watch.store, ENDING_NONE, "") == CONCORDIA_OK)
        say("%s was stopped while it replayed, so the next run will replay after all",
            run->argv[0]);
    return stopped ? FATE_STOPPED : has_diverged(run) ? FATE_DIVERGED : FATE_FAILED;
}

static int start_life(struct run *run)
{
    watch_begin(&run->watch, run->store);
    if (options.standby)
        return succession_next(&run->succession, &run->life);
    return process_start(&run->life.process, run->argv, NULL);
}

/* Returns the pause that it took, which a standby is spared. */
static uint64_t prepare_restart(struct run *run, uint64_t restart, uint64_t last_pause)
{
    if (failed_by_itself(run) && crash_loop_count(&run->loop, &run->watch, run->argv[0]))
        succession_dismiss(&run->succession);
    struct short_text fate = process_fate(&run->life.process);
    if (succession_has_heir(&run->succession)) {
        say("%s %s; its standby takes over, as restart %" PRIu64 " of %" PRIu64, run->argv[0],
            fate.text, restart, options.restarts);
        return 0;
    }
    bool progressed = run->watch.counters[COUNTER_SEALED] > 0;
    uint64_t pause = progressed || !last_pause ? FIRST_BACK_OFF_NS
                                               : min_u64(2 * last_pause, LONGEST_BACK_OFF_NS);
    say("%s %s; restart %" PRIu64 " of %" PRIu64 " in %s", run->argv[0], fate.text, restart,
        options.restarts, duration_text(pause).text);
    back_off(run, pause);
    return pause;
}

static int run_with_restarts(struct run *run)
{
    uint64_t pause = 0, restarts = 0;
    while (!run->stop_signal) {
        int status = start_life(run);
        if (status)
            return status;
        supervise(run);
        enum fate fate = settle_life(run);
        if (fate == FATE_FINISHED || fate == FATE_STOPPED)
            break;
        /* The program is not to blame, so this is no restart. */
        if (fate == FATE_DIVERGED) {
            say("starting %s cold: %s", run->argv[0], run->watch.note.why);
            continue;
        }
        if (restarts++ == options.restarts) {
            say("%s %s; no restarts are left", run->argv[0], process_fate(&run->life.process).text);
            break;
        }
        pause = prepare_restart(run, restarts, pause);
    }
    return CONCORDIA_OK;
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
    if (!run->default_store)
        return;
    bool is_automatic = store_peek(run->store, &store) == CONCORDIA_OK && store.is_automatic;
    if (is_automatic && store.note.ending == ENDING_CLEAN && !store.writer_alive)
        remove_automatic_stores(run->store);
    else if (is_automatic && (store.note.ending != ENDING_NONE || store.note.why[0]))
        say("the next run will start cold; to free the store's memory: rm %s", run->store);
    else if (stat(run->store, &info) == 0)
        say("the same command will resume from its store; to start afresh and free the memory: "
            "rm %s%s",
            S_ISDIR(info.st_mode) ? "-r " : "", run->store);
    else if (!run->stop_signal)
        say("%s opened no store at %s, so nothing was kept", run->argv[0], run->store);
}

static int run_prepared(struct run *run)
{
    if (run->default_store)
        say("the store is %s", run->store);
    run->succession = (struct succession){
        .argv = run->argv,
        .spare_gpus = options.standby_gpus,
        .heartbeat_ns = options.heartbeat_ns ? options.heartbeat_ns : HEARTBEAT_DEFAULT_NS};
    int status = run_with_restarts(run);
    succession_dismiss(&run->succession);
    if (options.standby && life_exists(&run->life) && !life_has_opened(&run->life) &&
        !run->succession.is_refused && !run->stop_signal)
        say("%s had no standby, since it opened no store through the C API or the Python package",
            run->argv[0]);
    life_forget(&run->life);
    if (status) {
        say("%s", error_message());
        return status == CONCORDIA_NOT_FOUND ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    }
    mention_store(run);
    return life_exit_code(run);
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
            {"restarts", &count_type, &options.restarts, "restart at most N times (default: 3)"},
            EVERY_OPTION(&options.every),
            {"stall-timeout", &seconds_type, &options.stall_ns,
             "kill and restart a program that has opened its store\n"
             "but seals nothing for S seconds (default: never)"},
            {"standby", &switch_type, &options.standby,
             "keep a second process that follows the store, and\n"
             "takes over in place of a restart"},
            {"standby-gpus", &gpus_type, &options.standby_gpus,
             "the standby's CUDA_VISIBLE_DEVICES; the two trade\n"
             "places at each takeover (default: the writer's)"},
            {"heartbeat", &seconds_type, &options.heartbeat_ns,
             "with --standby: replace a process that has been\n"
             "stopped for S seconds (default: 0.5)"},
            {"softgpu", &switch_type, &options.softgpu, "emulate a GPU on the CPU"},
            {0},
        },
    .operands = OPERANDS_PROGRAM,
    .run = run_program,
};
