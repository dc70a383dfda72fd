#include "tools/ckptctl/drill/attempt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/drill/show.h"
#include "tools/ckptctl/environment.h"

#define POLL_NS NS_PER_MS
#define READ_BYTES (64 * KIB)
#define MOST_OUTPUT (256 * MIB)
#define ERRORS_KEPT (2 * KIB)
#define HANG_WATCHDOG_MS "300"     /* so that a drill does not spend its time waiting for trips */
#define CARRY_ON_NS (2 * NS_PER_S) /* how long a program gets to seal again after a trip */

/* An attempt while it runs. */
struct running {
    struct drill *drill;
    const struct plan *plan;
    struct attempt *attempt;
    int pipes[2]; /* its standard output and error; -1 once they end */
    uint64_t kill_at;
    bool killed;
    uint64_t trips_before, sealed_before; /* the counters as they stood before the hang */
};

static int start_with_pipes(struct running *run)
{
    int streams[3] = {open("/dev/null", O_RDONLY | O_CLOEXEC), -1, -1};
    int status = streams[0] < 0 ? fail_errno("cannot open /dev/null") : CONCORDIA_OK;
    for (int i = 0; i < 2 && !status; i++) {
        int ends[2] = {-1, -1};
        if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
            status = fail_errno("cannot create a pipe");
        run->pipes[i] = ends[0];
        streams[1 + i] = ends[1];
    }
    watch_begin(&run->attempt->watch, run->drill->store);
    if (!status)
        status = process_start(&run->attempt->process, run->drill->argv, streams);
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return status;
}

static int start(struct running *run)
{
    const struct plan *plan = run->plan;
    char fault[64];
    bool injected = plan && plan->kind != KIND_KILL;
    if (injected)
        snprintf(fault, sizeof fault, "%s@%" PRIu64, kind_names[plan->kind], plan->at);
    int status = environment_set("CONCORDIA_FAULT", injected ? fault : NULL);

    bool hasten = plan && plan->kind == KIND_HANG && !getenv("CONCORDIA_WATCHDOG_MS");
    if (!status && hasten)
        status = environment_set("CONCORDIA_WATCHDOG_MS", HANG_WATCHDOG_MS);
    if (!status)
        status = start_with_pipes(run);
    if (hasten)
        environment_set("CONCORDIA_WATCHDOG_MS", NULL);
    return status;
}

/* Returns how many bytes it added. */
static size_t read_pipe(struct drill *drill, int *fd, struct bytes *into)
{
    if (*fd < 0)
        return 0;
    if (!array_reserve(&into->data, &into->capacity, into->length + READ_BYTES, 1))
        return drill_check(drill, fail_memory());
    ssize_t length = read(*fd, into->data + into->length, READ_BYTES);
    if (length == 0 || (length < 0 && errno != EAGAIN)) {
        close(*fd);
        *fd = -1;
    }
    if (length <= 0)
        return 0;
    into->length += (size_t)length;
    return (size_t)length;
}

/* False: both pipes are empty. */
static bool collect(struct running *run)
{
    struct drill *drill = run->drill;
    struct bytes *output = &run->attempt->output, *errors = &run->attempt->errors;
    size_t fresh = read_pipe(drill, &run->pipes[0], output);
    if (drill->options->show && fresh)
        show_output(output->data + output->length - fresh, fresh);
    if (output->length > MOST_OUTPUT)
        return drill_fail(drill, "error", "the program printed more than the %s a drill compares",
                          size_text(MOST_OUTPUT).text);

    fresh += read_pipe(drill, &run->pipes[1], errors);
    if (errors->length > ERRORS_KEPT) {
        memmove(errors->data, errors->data + errors->length - ERRORS_KEPT, ERRORS_KEPT);
        errors->length = ERRORS_KEPT;
    }
    return fresh > 0;
}

enum phase attempt_phase(const struct drill *drill, const struct attempt *attempt)
{
    const uint64_t *counters = attempt->watch.counters;
    if (!attempt->watch.opened)
        return PHASE_START_UP;
    if (!counters[COUNTER_COMMITS])
        return PHASE_RESTORE;
    const uint64_t *whole = drill->undisturbed.watch.counters;
    return counters[COUNTER_SEALED_EPOCH] >= whole[COUNTER_SEALED_EPOCH] ? PHASE_EXIT : PHASE_STEP;
}

static void aim_kill(struct running *run)
{
    const struct plan *plan = run->plan;
    bool begun = plan->phase == PHASE_STEP
                     ? run->attempt->watch.counters[COUNTER_SEALED] >= plan->at
                     : attempt_phase(run->drill, run->attempt) >= plan->phase;
    if (begun && run->kill_at == NEVER)
        run->kill_at = clock_now() + plan->delay_ns;
}

/* The stuck kernel would block the program's exit, so it is killed once it has shown its way on. */
static void follow_hang(struct running *run)
{
    struct attempt *attempt = run->attempt;
    const uint64_t *counters = attempt->watch.counters;
    if (!attempt->fired) {
        if (counters[COUNTER_COMMITS] < run->plan->at)
            run->trips_before = counters[COUNTER_WATCHDOG_TRIPS];
        attempt->fired = counters[COUNTER_WATCHDOG_TRIPS] > run->trips_before;
        if (attempt->fired)
            run->kill_at = clock_now() + CARRY_ON_NS + 4 * run->drill->planner.phase_ns[PHASE_STEP];
        else
            run->sealed_before = counters[COUNTER_SEALED];
    }
    attempt->carried_on = attempt->fired && counters[COUNTER_SEALED] > run->sealed_before;
    if (attempt->carried_on)
        run->kill_at = 0;
}

static void observe(struct running *run)
{
    watch_poll(&run->attempt->watch);
    if (run->plan && run->plan->kind == KIND_KILL)
        aim_kill(run);
    if (run->plan && run->plan->kind == KIND_HANG)
        follow_hang(run);
}

static void follow(struct running *run)
{
    struct drill *drill = run->drill;
    while (!drill->failure.cause && !process_ended(&run->attempt->process)) {
        observe(run);
        uint64_t now = clock_now();
        run->killed = now >= run->kill_at;
        if (run->killed)
            return;
        if (run->attempt->watch.quiet_ns > drill->options->stall_ns)
            drill_fail(drill, "hung",
                       "the program hung: it sealed nothing for %s (--stall-timeout)",
                       duration_text(drill->options->stall_ns).text);

        int number = supervisor_wait(run->pipes, min_u64(POLL_NS, run->kill_at - now)).number;
        if (signal_means_stop(number)) {
            drill->stop_signal = number;
            drill_fail(drill, "interrupted", "the drill was interrupted");
        }
        collect(run);
    }
}

/* Judged by the evidence, so that a program's own crash is not taken for the fault. */
static bool fault_fired(const struct running *run)
{
    const struct attempt *attempt = run->attempt;
    const uint64_t *counters = attempt->watch.counters;
    int code = process_exit_code(&attempt->process);
    bool killed = code == 128 + SIGKILL;
    bool reached = counters[COUNTER_COMMITS] + 1 >= run->plan->at && attempt->watch.opened;
    switch (run->plan->kind) {
    case KIND_KILL:
        return killed && run->killed;
    case KIND_KILL_COMMIT:
        return killed && reached && counters[COUNTER_SEALED] < run->plan->at;
    case KIND_KILL_RESTORE:
        return killed && counters[COUNTER_OPENED_EPOCH] > 0;
    case KIND_DEVICE_ERROR:
        return code != 0 && reached && counters[COUNTER_SEALED] < run->plan->at;
    default:
        return attempt->fired;
    }
}

bool attempt_run(struct drill *drill, const struct plan *plan, struct attempt *attempt)
{
    *attempt = (struct attempt){0};
    struct running run = {drill, plan, attempt, .pipes = {-1, -1}, .kill_at = NEVER};
    if (drill_check(drill, start(&run))) {
        follow(&run);
        attempt->ended_at = clock_now();
        process_end_all(&attempt->process, 0);
        while (collect(&run) && !drill->failure.cause)
            continue;
        observe(&run);
        attempt->fired = plan && fault_fired(&run);
    }
    for (int i = 0; i < 2; i++)
        if (run.pipes[i] >= 0)
            close(run.pipes[i]);
    return !drill->failure.cause;
}

bool attempt_finished(const struct attempt *attempt)
{
    return process_exit_code(&attempt->process) == 0;
}

void attempt_free(struct attempt *attempt)
{
    free(attempt->output.data);
    free(attempt->errors.data);
    attempt->output = attempt->errors = (struct bytes){0};
}
