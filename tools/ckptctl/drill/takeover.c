#include "tools/ckptctl/drill/takeover.h"

#include <signal.h>

#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/offsite.h"

static bool start_standbys(struct drill *drill, const struct plan *plan)
{
    drill->standbys = instances_make(drill);
    offsite_stop_pushing(drill);
    for (unsigned rank = 0; !drill->failure.cause && rank < drill->ranks; rank++)
        drill_check(drill, instance_start(drill, rank, plan, true, &drill->standbys[rank]));
    return !drill->failure.cause && offsite_start_pushing(drill);
}

static bool is_ready(struct takeover *takeover, unsigned rank)
{
    struct drill *drill = takeover->drill;
    struct instance *standby = &drill->standbys[rank];
    const struct instance *writer = &takeover->attempt->instances[rank];
    bool has_ended = instance_ended(standby);
    while (instance_collect(drill, standby) && has_ended)
        continue;
    if (has_ended)
        drill_fail(drill, "no-takeover", "the standby %s before its turn",
                   process_fate(&standby->life.process).text);
    else if (takeover->is_ready || life_is_ready(&standby->life, &writer->life))
        return true;
    else if (writer->watch.quiet_ns > drill->options->stall_ns)
        drill_fail(drill, "no-takeover", "the standby was not ready after %s (--stall-timeout)",
                   duration_text(drill->options->stall_ns).text);
    else
        return false;
    failure_quote_errors(drill, &standby->errors);
    return drill_blame(drill, rank);
}

static void hold_writers(struct takeover *takeover, bool hold)
{
    for (unsigned rank = 0; hold != takeover->holds_writers && rank < takeover->drill->ranks;
         rank++)
        process_signal(&takeover->attempt->instances[rank].life.process, hold ? SIGSTOP : SIGCONT);
    takeover->holds_writers = hold;
}

void takeover_release_writers(struct takeover *takeover)
{
    hold_writers(takeover, false);
}

/*
 * They start once the writers have sealed, so as not to slow the step that the report times. A
 * start-up can outlast a whole run, so the writers wait for them, halfway to the fault.
 */
void takeover_prepare(struct takeover *takeover)
{
    struct drill *drill = takeover->drill;
    if (!attempt_least(takeover->attempt, COUNTER_SEALED))
        return;
    if (!takeover->is_ready &&
        attempt_most(takeover->attempt, COUNTER_SEALED) >= takeover->plan->at / 2)
        hold_writers(takeover, true);
    if (!drill->standbys && !start_standbys(drill, takeover->next_plan))
        return;
    unsigned ready = 0;
    for (unsigned rank = 0; !drill->failure.cause && rank < drill->ranks; rank++)
        ready += is_ready(takeover, rank);
    if (ready < drill->ranks)
        return;
    if (takeover->plan->standby == STANDBY_REPLACED && !takeover->has_replaced) {
        takeover->has_replaced = true;
        takeover_cancel(drill);
        return;
    }
    takeover->is_ready = true;
    takeover_release_writers(takeover);
}

void takeover_promote(struct drill *drill, struct attempt *attempt)
{
    attempt->instances = drill->standbys;
    drill->standbys = NULL;
    for (unsigned rank = 0; rank < drill->ranks; rank++)
        watch_begin(&attempt->instances[rank].watch, drill->stores[rank]);
    for (unsigned rank = 0; rank < drill->ranks; rank++) {
        attempt->instances[rank].promoted = true;
        life_promote(&attempt->instances[rank].life);
    }
}

void takeover_cancel(struct drill *drill)
{
    for (unsigned rank = 0; drill->standbys && rank < drill->ranks; rank++)
        life_end(&drill->standbys[rank].life);
    instances_free(drill, drill->standbys);
    drill->standbys = NULL;
}
