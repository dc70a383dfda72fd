#include "tools/ckptctl/drill/ledger.h"

#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/resumption.h"
#include "tools/ckptctl/drill/show.h"

static void add_instance(struct drill *drill, const struct instance *instance)
{
    const uint64_t *counters = instance->watch.counters;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        drill->totals[i] += counters[i];
    if (counters[COUNTER_OPENED_EPOCH] &&
        (counters[COUNTER_COMMITS] || instance_finished(instance))) {
        drill->resumes++;
        drill->restored_bytes += counters[COUNTER_RESTORED_BYTES];
        drill->restore_ns += counters[COUNTER_RESTORE_NS];
    }
}

static void complete(struct outcome *outcome, const struct attempt *attempt)
{
    const struct instance *witness = resumption_witness(attempt);
    if (witness && !outcome->resumed) {
        const uint64_t *counters = witness->watch.counters;
        outcome->resumed = true;
        outcome->resumed_epoch = counters[COUNTER_OPENED_EPOCH];
        outcome->steps_lost = outcome->step - min_u64(outcome->step, counters[COUNTER_OPENED_STEP]);
    }
    if (!outcome->next_step_ns && attempt_least(attempt, COUNTER_FIRST_SEALED_AT_NS))
        outcome->next_step_ns =
            attempt_most(attempt, COUNTER_FIRST_SEALED_AT_NS) - outcome->died_at;
}

void ledger_add_attempt(struct drill *drill, const struct attempt *attempt, size_t first_outcome)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        add_instance(drill, &attempt->instances[rank]);
    for (size_t i = first_outcome; i < drill->outcome_count; i++)
        complete(&drill->outcomes[i], attempt);
    if (first_outcome == drill->outcome_count)
        return;
    struct outcome *latest = &drill->outcomes[drill->outcome_count - 1];
    latest->rolled_back += attempt_sum(attempt, COUNTER_ROLLED_BACK);
    latest->took_over = attempt_least(attempt, COUNTER_TOOK_OVER) &&
                        (attempt_least(attempt, COUNTER_SEALED) || attempt_finished(attempt));
    drill->takeovers += latest->took_over;
}

bool ledger_add_fault(struct drill *drill, const struct plan *plan, const struct attempt *attempt,
                      bool counts)
{
    if (!array_reserve(&drill->outcomes, &drill->outcome_capacity, drill->outcome_count + 1,
                       sizeof *drill->outcomes))
        return drill_check(drill, fail_memory());
    const struct instance *victim = &attempt->instances[plan->rank];
    struct outcome *outcome = &drill->outcomes[drill->outcome_count++];
    *outcome = (struct outcome){
        .plan = *plan,
        .number = counts ? ++drill->delivered : 0,
        .round = drill->rounds,
        .phase = instance_phase(victim, &drill->undisturbed.instances[plan->rank]),
        .step = victim->watch.counters[COUNTER_COMMITTED_STEP],
        .committed = victim->watch.counters[COUNTER_COMMITS] > 0,
        .carried_on = attempt->carried_on,
        .died_at = attempt->ended_at,
    };
    if (attempt->early)
        outcome->plan.standby = STANDBY_NONE;
    if (drill->options->show)
        show_fault(drill, outcome);
    return true;
}
