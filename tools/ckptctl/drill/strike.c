#include "tools/ckptctl/drill/strike.h"

#include <signal.h>

#include "base/clock.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"

#define CARRY_ON_NS (2 * NS_PER_S)      /* how long a program gets to seal again after a trip */
#define CLOSE_WATCH_NS (NS_PER_MS / 10) /* a whole agreement may take a millisecond */

void strike_begin(struct strike *strike, const struct drill *drill, const struct plan *plan,
                  const struct attempt *attempt)
{
    *strike = (struct strike){
        drill, plan, attempt, &attempt->instances[plan->rank], .due_at = NEVER, .sent_at = NEVER};
}

static enum phase victim_phase(const struct strike *strike)
{
    return instance_phase(strike->victim,
                          &strike->drill->undisturbed.instances[strike->plan->rank]);
}

static void aim(struct strike *strike)
{
    const struct plan *plan = strike->plan;
    bool begun = plan->phase == PHASE_STEP
                     ? strike->victim->watch.counters[COUNTER_SEALED] >= plan->at
                     : victim_phase(strike) >= plan->phase;
    if (plan->kind == KIND_LOSE_STORE) /* every rank needs something to push */
        begun = begun && attempt_least(strike->attempt, COUNTER_SEALED);
    if (begun && strike->due_at == NEVER)
        strike->due_at = clock_now() + plan->delay_ns;
}

/* The stuck kernel would block the program's exit, so it is killed once it has shown its way on. */
static void follow_hang(struct strike *strike)
{
    const uint64_t *counters = strike->victim->watch.counters;
    if (!strike->tripped) {
        if (counters[COUNTER_COMMITS] < strike->plan->at)
            strike->trips_before = counters[COUNTER_WATCHDOG_TRIPS];
        strike->tripped = counters[COUNTER_WATCHDOG_TRIPS] > strike->trips_before;
        uint64_t step_ns = strike->drill->planner.phase_ns[PHASE_STEP];
        if (strike->tripped)
            strike->due_at = clock_now() + CARRY_ON_NS + 4 * step_ns;
        else
            strike->sealed_before = counters[COUNTER_SEALED];
    }
    strike->carried_on = strike->tripped && counters[COUNTER_SEALED] > strike->sealed_before;
    if (strike->carried_on)
        strike->due_at = 0;
}

/* Only its heartbeat tells a supervisor, as under `run`. A writer that has closed its store has
 * none. */
static void follow_stop(struct strike *strike)
{
    struct instance *victim = strike->victim;
    uint64_t silence = life_silence(&victim->life);
    if (!strike->is_silent && silence >= HEARTBEAT_DEFAULT_NS / 4) {
        strike->is_silent = true;
        strike->sealed_before = victim->watch.counters[COUNTER_SEALED];
    }
    if (silence >= HEARTBEAT_DEFAULT_NS) {
        strike->was_given_up = true;
        process_signal(&victim->life.process, SIGKILL);
    } else if (!strike->is_silent && victim_phase(strike) == PHASE_EXIT) {
        strike->was_called_off = true;
        process_signal(&victim->life.process, SIGCONT);
    }
}

void strike_pursue(struct strike *strike, bool is_clear)
{
    enum kind kind = strike->plan->kind;
    if (kind == KIND_HANG)
        follow_hang(strike);
    else if (is_clear && !kind_is_injected(kind))
        aim(strike);

    uint64_t now = clock_now();
    if (strike->victim->ended_at || strike->was_called_off)
        return;
    if (strike->sent_at == NEVER && now >= strike->due_at) {
        strike->sent_at = now;
        process_signal(&strike->victim->life.process, kind == KIND_STOP ? SIGSTOP : SIGKILL);
    } else if (strike->sent_at != NEVER && kind == KIND_STOP) {
        follow_stop(strike);
    }
}

uint64_t strike_next_look(const struct strike *strike)
{
    if (strike->sent_at != NEVER || strike->victim->ended_at)
        return NEVER;
    bool is_fleeting = strike->plan->phase == PHASE_AGREEMENT && strike->due_at == NEVER;
    return is_fleeting ? clock_now() + CLOSE_WATCH_NS : strike->due_at;
}

/* Judged by the evidence, so that a program's own crash is not taken for the fault. */
bool strike_has_landed(struct strike *strike)
{
    const struct watch *watch = &strike->victim->watch;
    const uint64_t *counters = watch->counters, at = strike->plan->at;
    switch (strike->plan->kind) {
    case KIND_KILL_COMMIT:
    case KIND_DEVICE_ERROR:
        return watch->opened && counters[COUNTER_COMMITS] + 1 >= at &&
               counters[COUNTER_SEALED] < at;
    case KIND_KILL_RESTORE:
        return counters[COUNTER_OPENED_EPOCH] > 0;
    case KIND_HANG: /* a program that gives up at once may not have shown a disk the trip */
        follow_hang(strike);
        return strike->tripped || (counters[COUNTER_COMMITS] >= at &&
                                   counters[COUNTER_SEALED] < counters[COUNTER_COMMITS]);
    case KIND_STOP:
        return strike->sent_at != NEVER && !strike->was_called_off;
    default:
        return strike->sent_at != NEVER;
    }
}

bool strike_was_fatal(const struct strike *strike)
{
    int code = strike->victim->swept ? 0 : process_exit_code(&strike->victim->life.process);
    switch (strike->plan->kind) {
    case KIND_HANG:
        return strike->tripped || code != 0;
    case KIND_DEVICE_ERROR:
        return code != 0;
    case KIND_STOP:
        return strike->was_given_up && code == 128 + SIGKILL;
    default:
        return code == 128 + SIGKILL;
    }
}

bool strike_was_defied(const struct strike *strike)
{
    return strike->is_silent &&
           strike->victim->watch.counters[COUNTER_SEALED] > strike->sealed_before;
}
