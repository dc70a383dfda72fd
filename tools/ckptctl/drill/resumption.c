#include "tools/ckptctl/drill/resumption.h"

#include <inttypes.h>

#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"

/*
 * A rank that has sealed nothing may still show epochs of an earlier history, and after a void
 * epoch the slowest rank's step may be one that another skipped. Then only the runtime knows the
 * cut.
 */
static struct sealed_mark sealed_by_all(const struct attempt *attempt)
{
    if (attempt_least(attempt, COUNTER_SEALED) && !attempt_sum(attempt, COUNTER_VOIDED))
        return (struct sealed_mark){.epoch = attempt_least(attempt, COUNTER_SEALED_EPOCH),
                                    .step = attempt_least(attempt, COUNTER_SEALED_STEP)};
    return (struct sealed_mark){.epoch = attempt_most(attempt, COUNTER_CUT_EPOCH),
                                .step = attempt_most(attempt, COUNTER_CUT_STEP)};
}

void resumption_advance(struct sealed_mark *mark, const struct attempt *attempt)
{
    const uint64_t *counters = attempt->instances[0].watch.counters;
    struct sealed_mark reached = {counters[COUNTER_SEALED_EPOCH], counters[COUNTER_SEALED_STEP],
                                  .launches = counters[COUNTER_LAUNCHES_SKIPPED] +
                                              counters[COUNTER_LAUNCHES_RUN]};
    if (attempt->ranks > 1)
        reached = sealed_by_all(attempt);
    if (reached.epoch > mark->epoch)
        *mark = reached;
}

/* How its counters show that a program with an epoch to go on from did not; NULL if they do not. */
static const char *sign_of_starting_over(const struct instance *instance, const uint64_t *whole,
                                         bool fired)
{
    const uint64_t *counters = instance->watch.counters;
    if (!counters[COUNTER_RESTORES])
        return "it restored nothing";
    bool refusals_explained = fired || counters[COUNTER_VOIDED] || counters[COUNTER_REFUSED_FULL] ||
                              whole[COUNTER_REFUSED];
    if (counters[COUNTER_REFUSED] && !refusals_explained)
        return "its commits were refused, as those of earlier steps are";
    if (!counters[COUNTER_COMMITS])
        return NULL;
    bool steps_are_unique =
        whole[COUNTER_COMMITTED_STEP] - whole[COUNTER_FIRST_STEP] >= whole[COUNTER_SEALED] - 1;
    if (steps_are_unique && counters[COUNTER_FIRST_STEP] <= counters[COUNTER_OPENED_STEP])
        return "it committed that step again";
    if (!instance->watch.is_automatic && counters[COUNTER_SEALED] >= whole[COUNTER_SEALED] &&
        counters[COUNTER_SEALED_STEP] > whole[COUNTER_SEALED_STEP])
        return "it took as many steps as a whole run";
    return NULL;
}

/* Ranks number their epochs by themselves, so only a step means the same to all of them. */
static bool found_the_mark(struct drill *drill, const struct instance *instance,
                           const struct sealed_mark *mark)
{
    const uint64_t *counters = instance->watch.counters;
    uint64_t epoch = counters[COUNTER_OPENED_EPOCH], step = counters[COUNTER_OPENED_STEP];
    bool is_group = drill_is_of_group(drill);
    if (step >= mark->step && epoch >= (is_group ? mark->epoch != 0 : mark->epoch))
        return true;
    const char *fate = mark->is_replicas ? "in the replica"
                       : is_group        ? "sealed by every rank"
                                         : "sealed";
    return drill_fail(drill, "epoch-lost",
                      "epoch %" PRIu64 " (step %" PRIu64 ") was %s, but the next attempt "
                      "found only epoch %" PRIu64 " (step %" PRIu64 ")",
                      mark->epoch, mark->step, fate, epoch, step);
}

bool resumption_is_sound(struct drill *drill, const struct attempt *attempt, unsigned rank,
                         const struct sealed_mark *mark)
{
    const struct instance *instance = &attempt->instances[rank];
    const struct watch *watch = &instance->watch;
    if (!instance_took_up_work(instance))
        return true;
    const char *sign = NULL;
    if (mark->epoch && !watch->opened)
        sign = "it did not open its store";
    else if (mark->epoch && watch->generation <= watch->before.generation)
        sign = "it replaced its store";
    else if (!found_the_mark(drill, instance, mark))
        return false;
    else if (watch->counters[COUNTER_OPENED_EPOCH])
        sign = sign_of_starting_over(instance, drill->undisturbed.instances[rank].watch.counters,
                                     attempt->fired);
    if (!sign && watch->counters[COUNTER_LAUNCHES_SKIPPED] < mark->launches)
        sign = "it ran kernels again that were before that step";
    return !sign ||
           drill_fail(drill, "started-over",
                      "the program started over instead of resuming from step %" PRIu64 ": %s",
                      max_u64(watch->counters[COUNTER_OPENED_STEP], mark->step), sign);
}

static struct short_text origin_text(const struct instance *instance)
{
    struct short_text origin = {"nothing"};
    if (instance->watch.counters[COUNTER_OPENED_EPOCH])
        snprintf(origin.text, sizeof origin.text, "step %" PRIu64,
                 instance->watch.counters[COUNTER_OPENED_STEP]);
    return origin;
}

const struct instance *resumption_witness(const struct attempt *attempt)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        if (instance_took_up_work(&attempt->instances[rank]))
            return &attempt->instances[rank];
    return NULL;
}

bool resumption_is_unanimous(struct drill *drill, const struct attempt *attempt)
{
    const struct instance *first = resumption_witness(attempt);
    for (unsigned rank = 0; first && rank < attempt->ranks; rank++) {
        const struct instance *instance = &attempt->instances[rank];
        if (instance_took_up_work(instance) &&
            strcmp(origin_text(instance).text, origin_text(first).text) != 0) {
            drill_fail(drill, "ranks-differ", "it resumed from %s, but rank %td from %s",
                       origin_text(instance).text, first - attempt->instances,
                       origin_text(first).text);
            return drill_blame(drill, rank);
        }
    }
    return true;
}
