#include "interpose/nccl/watchdog.h"

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/exit_status.h"
#include "base/settings.h"
#include "base/thread.h"
#include "base/util.h"
#include "interpose/nccl/communicators.h"
#include "interpose/nccl/marks.h"
#include "interpose/nccl/stores.h"
#include "interpose/program/pause.h"
#include "pkernel/parking.h"

/* Time is counted in wake-ups, which leaves out any for which the process was stopped. */
#define TICK_NS (50 * NS_PER_MS)
#define PEEKS_PER_TIMEOUT 8 /* at the stores of the other ranks */
#define DEFAULT_TIMEOUT_NS (600 * NS_PER_S)
#define ERROR_GRACE_NS NS_PER_S
#define STDERR_PATIENCE_MS 1000
#define VERDICT_BYTES 400

static struct {
    bool is_on;
    bool is_chosen; /* the user has said how long a wait can be */
    uint64_t timeout_ns, drain_ns;
} policy;

static atomic_bool must_not_ask, is_exiting;

/* One look at everything, with the communicators' lock. */
struct round {
    bool is_paused;
    uint64_t longest_still_ns;
    char verdict[VERDICT_BYTES]; /* empty while all is well */
};

static void condemn(struct round *round, const struct communicator *communicator,
                    const struct operation *operation, const char *what)
{
    const struct membership *member = &communicator->member;
    if (!round->verdict[0])
        snprintf(round->verdict, sizeof round->verdict,
                 "NCCL communicator %" PRIu64 ", rank %d of %d: operation %" PRIu64 " (%s) %s",
                 member->id, member->rank, member->size, operation->number, operation->function,
                 what);
}

/* Unless the user has chosen, only where nothing but a failure explains so long a wait. */
static bool is_timed(const struct communicator *communicator, const struct operation *operation)
{
    if (policy.is_chosen)
        return operation->waits != WAITS_FOR_WORK;
    return operation->waits == WAITS_FOR_ALL && operation->number > 1 && !communicator->was_checked;
}

static void time_mark(struct mark *mark, bool is_reached, void *argument)
{
    struct round *round = argument;
    struct communicator *communicator = communicator_numbered(mark->first.communicator);
    if (!communicator)
        return;
    if (!communicator->oldest.number || mark->first.number < communicator->oldest.number)
        communicator->oldest = mark->first;
    bool runs = is_reached && !round->is_paused && is_timed(communicator, &mark->first);
    mark->still_ns = runs ? mark->still_ns + TICK_NS : 0;
    round->longest_still_ns = max_u64(round->longest_still_ns, mark->still_ns);
    /* It may have begun just before the first wake-up that saw it. */
    if (mark->still_ns < policy.timeout_ns + TICK_NS)
        return;
    char what[96];
    snprintf(what, sizeof what, "has stood still for %" PRIu64 " ms (CONCORDIA_NCCL_MS)",
             policy.timeout_ns / NS_PER_MS);
    condemn(round, communicator, &mark->first, what);
}

/* NCCL cleans up after a non-blocking call in whichever thread asks, so the program must. */
static bool may_ask(const struct communicator *communicator)
{
    return communicator->get_error && !must_not_ask && !communicator->is_ending &&
           !communicator->is_in_progress && !(communicator->is_nonblocking && communicator->caller);
}

static void check_for_error(struct round *round, struct communicator *communicator)
{
    /* An idle communicator's error hurts nobody: its peer may simply have finished first. */
    if (round->is_paused || is_exiting ||
        !(communicator->oldest.number || communicator->was_used || communicator->is_in_a_graph))
        return;
    ncclResult_t error = NCCL_OK;
    if (communicator->error)
        communicator->failed_for_ns += TICK_NS;
    else if (!may_ask(communicator))
        return;
    else if (communicator->get_error(communicator->handle, &error) == NCCL_OK &&
             error != NCCL_IN_PROGRESS)
        communicator->error = error;
    communicator->was_used = false;

    /* Time for the program to abort the communicator, and carry on. */
    uint64_t grace = communicator->program_checks_errors
                         ? policy.timeout_ns
                         : min_u64(policy.timeout_ns, ERROR_GRACE_NS);
    if (!communicator->error || communicator->failed_for_ns < grace)
        return;
    char what[192];
    snprintf(what, sizeof what, "met asynchronous error %u: %s", communicator->error,
             communicator->describe_error ? communicator->describe_error(communicator->error)
                                          : "unknown");
    condemn(round, communicator,
            communicator->oldest.number ? &communicator->oldest : &communicator->latest, what);
}

static void look(struct round *round)
{
    communicators_lock();
    marks_visit(time_mark, round);
    struct round stuck = *round;
    round->verdict[0] = '\0';
    for (struct communicator *each = communicator_after(0); each;
         each = communicator_after(each->serial)) {
        check_for_error(round, each);
        each->oldest.number = 0;
        each->was_checked = false;
    }
    /* An error says more than the wait that it causes. */
    if (!round->verdict[0])
        *round = stuck;
    communicators_unlock();
}

/* Exit handlers would wait for the device, stdio for its lock, and a full pipe for its reader. */
static _Noreturn void end_process(const char *verdict)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    char line[VERDICT_BYTES + 64];
    int length = snprintf(line, sizeof line, "concordia: %s; exiting with status %d\n", verdict,
                          EXIT_COLLECTIVE_FAILED);
    if (poll(&output, 1, STDERR_PATIENCE_MS) == 1)
        (void)!write(STDERR_FILENO, line, (size_t)length);
    _exit(EXIT_COLLECTIVE_FAILED);
}

static void *watch(void *unused)
{
    uint64_t ticks_per_peek = max_u64(policy.timeout_ns / TICK_NS / PEEKS_PER_TIMEOUT, 1);
    for (struct round round = {0};;) {
        clock_sleep(TICK_NS);
        uint64_t still_ticks = round.longest_still_ns / TICK_NS;
        bool peeks = still_ticks > 0 && still_ticks % ticks_per_peek == 0;
        round = (struct round){.is_paused =
                                   pause_is_wanted() || (peeks && nccl_stores_see_paused_peer())};
        if (policy.is_on)
            look(&round);
        nccl_stores_publish();
        if (round.verdict[0])
            end_process(round.verdict);
    }
    return unused;
}

static bool await_collectives(void)
{
    return marks_await(clock_now() + policy.drain_ns);
}

/* Peers leave too, and NCCL's own exit handlers are still to come. */
static void note_exit(void)
{
    is_exiting = true;
}

/* Not the hooks' settings: a program may set these as it does NCCL's own, once CUDA has started. */
static void start(void)
{
    struct settings settings;
    int status = settings_read(&settings);
    policy.is_on = !status && settings.nccl_ms != NCCL_MS_OFF;
    policy.is_chosen = policy.is_on && settings.nccl_ms > 0;
    policy.timeout_ns = policy.is_chosen ? settings.nccl_ms * NS_PER_MS : DEFAULT_TIMEOUT_NS;
    policy.drain_ns = settings.group_ms * NS_PER_MS;
    parking_guard_drains(await_collectives);
    atexit(note_exit);
    pthread_t thread;
    if (thread_start(&thread, "concordia-nccl", watch, NULL) == CONCORDIA_OK)
        pthread_detach(thread);
    else
        status = CONCORDIA_SYSTEM;
    if (status)
        notice("NCCL's collectives are not watched: %s", error_message());
}

void watchdog_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

void watchdog_stop_asking(void)
{
    must_not_ask = true;
}
