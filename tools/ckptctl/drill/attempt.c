#include "tools/ckptctl/drill/attempt.h"

#include <signal.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/offsite.h"
#include "tools/ckptctl/drill/show.h"
#include "tools/ckptctl/drill/strike.h"
#include "tools/ckptctl/drill/takeover.h"

#define POLL_NS NS_PER_MS
#define DYING_NS (10 * NS_PER_S) /* for a victim whose peers were the first to fail */

/* An attempt while it runs. */
struct running {
    struct drill *drill;
    struct attempt *attempt;
    struct strike *strike;     /* or NULL */
    struct takeover *takeover; /* NULL unless the fault waits for standbys */
    size_t shown;              /* bytes of the first rank's output */
    bool has_failed;           /* a rank has */
    bool unprovoked;           /* and that was before the fault could be the reason */
};

static void start(struct drill *drill, const struct plan *plan, struct attempt *attempt)
{
    int status = instances_set_meeting_place(drill);
    for (unsigned rank = 0; !status && rank < drill->ranks; rank++) {
        watch_begin(&attempt->instances[rank].watch, drill->stores[rank]);
        status = instance_start(drill, rank, plan, false, &attempt->instances[rank]);
    }
    drill_check(drill, status);
}

/* False: all pipes are empty. */
static bool collect(struct running *run)
{
    bool fresh = false;
    for (unsigned rank = 0; rank < run->attempt->ranks; rank++)
        fresh |= instance_collect(run->drill, &run->attempt->instances[rank]);
    const struct bytes *output = &run->attempt->instances[0].output;
    if (run->drill->options->show && output->length > run->shown)
        show_output(output->data + run->shown, output->length - run->shown);
    run->shown = output->length;
    return fresh;
}

static void poll_stores(struct attempt *attempt)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        instance_poll(&attempt->instances[rank], attempt->ranks > 1);
}

/* Notes the first rank to fail. Returns how many are still running. */
static unsigned take_roll(struct running *run)
{
    struct attempt *attempt = run->attempt;
    unsigned running = 0;
    for (unsigned rank = 0; rank < attempt->ranks; rank++) {
        struct instance *instance = &attempt->instances[rank];
        running += !instance_ended(instance);
        if (instance->ended_at && !instance_finished(instance) && !run->has_failed) {
            poll_stores(attempt);
            run->has_failed = true;
            run->unprovoked = !run->strike || !strike_has_landed(run->strike);
            attempt->first_to_fail = rank;
            attempt->ended_at = instance->ended_at;
        }
    }
    return running;
}

/* A launcher takes a while to end the other ranks, and they run ahead meanwhile. */
static uint64_t time_to_end_the_rest(const struct running *run)
{
    if (!run->has_failed)
        return NEVER;
    if (run->unprovoked)
        return 0;
    bool victim_is_dying = !run->strike->victim->ended_at;
    return run->attempt->ended_at + (victim_is_dying ? DYING_NS : run->strike->plan->linger_ns);
}

static void check_progress(struct drill *drill, const struct attempt *attempt)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++) {
        const struct instance *instance = &attempt->instances[rank];
        if (!instance->ended_at && instance->watch.quiet_ns > drill->options->stall_ns) {
            drill_fail(drill, "hung",
                       "the program hung: it sealed nothing for %s (--stall-timeout)",
                       duration_text(drill->options->stall_ns).text);
            drill_blame(drill, rank);
        }
    }
}

/* Returns when to look again, at the latest. */
static uint64_t pursue_fault(struct running *run)
{
    if (run->takeover && run->has_failed)
        takeover_release_writers(run->takeover);
    else if (run->takeover)
        takeover_prepare(run->takeover);
    strike_pursue(run->strike, !run->takeover || run->takeover->is_ready);
    return strike_next_look(run->strike);
}

static void follow(struct running *run)
{
    struct drill *drill = run->drill;
    while (!drill->failure.cause && take_roll(run) && clock_now() < time_to_end_the_rest(run)) {
        poll_stores(run->attempt);
        uint64_t wake_at =
            min_u64(run->strike ? pursue_fault(run) : NEVER, time_to_end_the_rest(run));
        check_progress(drill, run->attempt);
        uint64_t pause = wake_at - min_u64(wake_at, clock_now());
        drill_wait(drill, run->attempt->instances[0].pipes, min_u64(pause, POLL_NS));
        collect(run);
    }
}

static bool standbys_are_next(const struct running *run)
{
    return run->takeover && run->takeover->is_ready && plan_ends_in_takeover(run->strike->plan) &&
           run->has_failed && !run->drill->failure.cause;
}

static void end_all(struct running *run)
{
    struct attempt *attempt = run->attempt;
    if (!run->has_failed)
        attempt->ended_at = clock_now();
    for (unsigned rank = 0; rank < attempt->ranks; rank++) {
        attempt->instances[rank].swept = !instance_ended(&attempt->instances[rank]);
        process_signal(&attempt->instances[rank].life.process, SIGKILL);
    }
    if (!standbys_are_next(run))
        takeover_cancel(run->drill);
    for (unsigned rank = 0; rank < attempt->ranks; rank++) {
        struct instance *instance = &attempt->instances[rank];
        if (run->drill->standbys)
            life_end(&instance->life);
        else
            process_end_all(&instance->life.process, 0);
        instance_ended(instance);
    }
    while (collect(run) && !run->drill->failure.cause)
        continue;
    poll_stores(attempt);
}

static void judge_strike(const struct running *run)
{
    struct attempt *attempt = run->attempt;
    struct strike *strike = run->strike;
    bool was_struck =
        strike->victim == &attempt->instances[attempt->first_to_fail] || !run->unprovoked;
    attempt->fired = was_struck && strike_has_landed(strike) && strike_was_fatal(strike);
    attempt->early = attempt->fired && run->takeover && !run->takeover->is_ready;
    attempt->carried_on = strike->carried_on;
    attempt->ended_at = min_u64(attempt->ended_at, strike->sent_at);
    if (strike_was_defied(strike) && !run->drill->failure.cause) {
        drill_fail(run->drill, "not-fenced", "the writer sealed an epoch after it was stopped");
        drill_blame(run->drill, strike->plan->rank);
    }
}

bool attempt_run(struct drill *drill, const struct plan *plan, const struct plan *next_plan,
                 struct attempt *attempt)
{
    *attempt = (struct attempt){.began_at = clock_now()};
    if (drill->standbys)
        takeover_promote(drill, attempt);
    else if ((attempt->instances = instances_make(drill)))
        start(drill, plan, attempt);
    else
        return false;
    attempt->ranks = drill->ranks;

    struct strike strike;
    struct takeover takeover = {drill, attempt, plan, .next_plan = next_plan};
    struct running run = {drill, attempt, plan ? &strike : NULL,
                          .takeover = plan && plan->standby ? &takeover : NULL};
    if (plan)
        strike_begin(&strike, drill, plan, attempt);
    if (!drill->failure.cause && offsite_start_pushing(drill))
        follow(&run);
    end_all(&run);
    offsite_stop_pushing(drill);
    if (plan)
        judge_strike(&run);
    return !drill->failure.cause;
}

bool attempt_finished(const struct attempt *attempt)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        if (!instance_finished(&attempt->instances[rank]))
            return false;
    return attempt->ranks > 0;
}

uint64_t attempt_sum(const struct attempt *attempt, enum counter counter)
{
    uint64_t sum = 0;
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        sum += attempt->instances[rank].watch.counters[counter];
    return sum;
}

uint64_t attempt_least(const struct attempt *attempt, enum counter counter)
{
    uint64_t least = attempt_most(attempt, counter);
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        least = min_u64(least, attempt->instances[rank].watch.counters[counter]);
    return least;
}

uint64_t attempt_most(const struct attempt *attempt, enum counter counter)
{
    uint64_t most = 0;
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        most = max_u64(most, attempt->instances[rank].watch.counters[counter]);
    return most;
}

uint64_t attempt_output_bytes(const struct attempt *attempt)
{
    uint64_t bytes = 0;
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        bytes += attempt->instances[rank].output.length;
    return bytes;
}
