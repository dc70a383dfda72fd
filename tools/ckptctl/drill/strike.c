#include "tools/ckptctl/drill/strike.h"

#include <signal.h>

#include "base/clock.h"
#include "tools/ckptctl/drill/instance.h"

#define CARRY_ON_NS (2 * NS_PER_S)      /* how long a program gets to seal again after a trip */
#define CLOSE_WATCH_NS (NS_PER_MS / 10) /* a whole agreement may take a millisecond */

void strike_begin(struct strike *strike, const struct drill *drill, const struct plan *plan,
                  struct instance *instances)
{
    *strike =
        (struct strike){drill, plan, &instances[plan->rank], .due_at = NEVER, .sent_at = NEVER};
}

static void aim(struct strike *strike)
{
    const struct plan *plan = strike->plan;
    const struct instance *whole = &strike->drill->undisturbed.instances[plan->rank];
    bool begun = plan->phase == PHASE_STEP
                     ? strike->victim->watch.counters[COUNTER_SEALED] >= plan->at
                     : instance_phase(strike->victim, whole) >= plan->phase;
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

void strike_pursue(struct strike *strike)
{
    if (strike->plan->kind == KIND_HANG)
        follow_hang(strike);
    else if (!kind_is_injected(strike->plan->kind))
        aim(strike);

    uint64_t now = clock_now();
    if (now >= strike->due_at && strike->sent_at == NEVER && !strike->victim->ended_at) {
        strike->sent_at = now;
        process_signal(&strike->victim->process, SIGKILL);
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
    case KIND_HANG:
        follow_hang(strike);
        return strike->tripped;
    default:
        return strike->sent_at != NEVER;
    }
}

bool strike_was_fatal(const struct strike *strike)
{
    if (strike->plan->kind == KIND_HANG)
        return true; /* however it ended, it had survived the hang or not */
    int code = process_exit_code(&strike->victim->process);
    if (strike->victim->swept)
        return false;
    return strike->plan->kind == KIND_DEVICE_ERROR ? code != 0 : code == 128 + SIGKILL;
}
