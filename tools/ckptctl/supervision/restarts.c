#include "tools/ckptctl/supervision/restarts.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "base/error.h"
#include "base/exit_status.h"
#include "base/util.h"

#define POLL_NS (50 * NS_PER_MS)
#define GRACE_NS (10 * NS_PER_S)
#define LAST_PUSH_NS (30 * NS_PER_S)
#define FIRST_BACK_OFF_NS (100 * NS_PER_MS)
#define LONGEST_BACK_OFF_NS (30 * NS_PER_S)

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
    uint64_t poll_ns = run->policy.standby    ? SUCCESSION_POLL_NS
                       : run->policy.stall_ns ? POLL_NS
                                              : NEVER;
    run->stalled = false;
    while (!process_ended(&run->life.process)) {
        struct caught_signal caught = supervisor_wait(NULL, poll_ns);
        if (caught.number)
            forward(run, caught);
        watch_poll(&run->watch);
        if (run->policy.stall_ns && run->watch.opened &&
            run->watch.quiet_ns > run->policy.stall_ns) {
            say("%s has sealed nothing for %s; killing it", run->argv[0],
                duration_text(run->policy.stall_ns).text);
            run->stalled = true;
            kill_life(run);
        } else if (run->stop_signal) {
            succession_dismiss(&run->succession);
        } else if (run->policy.standby && !process_ended(&run->life.process) &&
                   succession_tend(&run->succession, &run->life, &run->watch)) {
            kill_life(run);
        }
    }
    watch_poll(&run->watch);
    if (run->policy.standby && !run->stop_signal)
        succession_refuse_replay(&run->succession, &run->life, &run->watch);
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
 * A collective fails, and a rank is left behind, for another rank's sake.
 */
static bool failed_by_itself(const struct run *run)
{
    int code = process_exit_code(&run->life.process);
    if (run->watch.counters[COUNTER_LEFT_BEHIND])
        return false;
    return run->stalled || (code != 128 + SIGKILL && code != EXIT_COLLECTIVE_FAILED &&
                            !(code == EX_TEMPFAIL && run->watch.is_automatic));
}

/* Never twice in a row, since the life after that starts cold. */
static bool has_diverged(const struct run *run)
{
    return run->watch.note.ending == ENDING_DIVERGED &&
           run->watch.before.note.ending != ENDING_DIVERGED;
}

int run_exit_code(const struct run *run)
{
    int code = process_exit_code(&run->life.process);
    return code == 0 && !run->stop_signal && run->policy.hides_failure ? EXIT_FAILURE : code;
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
    if (!run->stop_signal && run_exit_code(run) == 0 && !has_diverged(run)) {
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

/* The program comes first: without its replica it starts all the same, cold if need be. */
static void attend_replica(struct run *run)
{
    if (!run->replication || succession_has_heir(&run->succession))
        return;
    replication_restore(run->replication);
    if (supervisor_is_asked_to_stop()) {
        while (!run->stop_signal) {
            struct caught_signal caught = supervisor_wait(NULL, 0);
            if (caught.number)
                forward(run, caught);
        }
        run->life.process =
            (struct process){.ended = true, .wait_status = W_EXITCODE(0, run->stop_signal)};
    } else if (replication_start(run->replication)) {
        say("the store is not being replicated: %s", error_message());
    }
}

static int start_life(struct run *run, bool is_last)
{
    watch_begin(&run->watch, run->store);
    if (run->policy.standby)
        return succession_next(&run->succession, &run->life, is_last);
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
            fate.text, restart, run->policy.restarts);
        return 0;
    }
    bool progressed = run->watch.counters[COUNTER_SEALED] > 0;
    uint64_t pause = progressed || !last_pause ? FIRST_BACK_OFF_NS
                                               : min_u64(2 * last_pause, LONGEST_BACK_OFF_NS);
    say("%s %s; restart %" PRIu64 " of %" PRIu64 " in %s", run->argv[0], fate.text, restart,
        run->policy.restarts, duration_text(pause).text);
    back_off(run, pause);
    return pause;
}

static int run_lives(struct run *run)
{
    uint64_t pause = 0, restarts = 0;
    while (!run->stop_signal) {
        attend_replica(run);
        if (run->stop_signal)
            break;
        int status = start_life(run, restarts == run->policy.restarts);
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
        if (restarts++ == run->policy.restarts) {
            say("%s %s; no restarts are left", run->argv[0], process_fate(&run->life.process).text);
            break;
        }
        pause = prepare_restart(run, restarts, pause);
    }
    return CONCORDIA_OK;
}

static bool never_had_standby(const struct run *run)
{
    return life_exists(&run->life) && !life_has_opened(&run->life) && !run->succession.is_refused &&
           !run->stop_signal;
}

int run_with_restarts(struct run *run)
{
    const struct restart_policy *policy = &run->policy;
    run->succession = (struct succession){
        .argv = run->argv,
        .heartbeat_ns = policy->heartbeat_ns ? policy->heartbeat_ns : HEARTBEAT_DEFAULT_NS,
        .spare_gpus = policy->standby_gpus};
    int status = run_lives(run);
    succession_dismiss(&run->succession);
    if (never_had_standby(run))
        say("%s had no standby, since it opened no store through the C API or the Python package",
            run->argv[0]);
    life_forget(&run->life);
    if (!status && run->replication && replication_finish(run->replication, LAST_PUSH_NS))
        say("%s", error_message());
    return status;
}
