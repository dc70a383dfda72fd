/* The course of a drill. A round starts with a fresh store, and ends when an attempt finishes. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/report.h"
#include "tools/ckptctl/drill/show.h"
#include "tools/ckptctl/drill/verdict.h"

#define COMMITS_PER_FAULT                                                   \
    4 /* a round takes no more faults than leave the program this much room \
       */
#define MOST_FAULTS_IN_ROUND 20
#define FIRST_GUESS_AT_PIECES 2

struct round {
    uint64_t faults_left;
    size_t first_outcome;
    struct sealed_mark mark;
    bool prepared; /* the last fault was a preparatory kill */
    bool finished;
};

/* Later attempts find their caches warm, so the newest times are the best guide. */
static void learn_times(struct planner *planner, const struct attempt *attempt)
{
    const uint64_t *counters = attempt->watch.counters;
    if (attempt->watch.opened)
        planner->phase_ns[PHASE_START_UP] =
            counters[COUNTER_OPENED_AT_NS] - attempt->watch.began_at;
    uint64_t first = counters[COUNTER_FIRST_SEALED_AT_NS], last = counters[COUNTER_SEALED_AT_NS];
    if (!first || last < first)
        return;
    planner->phase_ns[PHASE_RESTORE] = first - counters[COUNTER_OPENED_AT_NS];
    if (counters[COUNTER_SEALED] > 1 && !counters[COUNTER_WATCHDOG_TRIPS])
        planner->phase_ns[PHASE_STEP] = (last - first) / (counters[COUNTER_SEALED] - 1);
    if (attempt_finished(attempt))
        planner->phase_ns[PHASE_EXIT] = attempt->ended_at - min_u64(last, attempt->ended_at);
}

static bool run_and_account(struct drill *drill, const struct plan *plan, struct attempt *attempt)
{
    bool sound = attempt_run(drill, plan, attempt);
    const uint64_t *counters = attempt->watch.counters;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        drill->totals[i] += counters[i];
    if (counters[COUNTER_OPENED_EPOCH] &&
        (counters[COUNTER_COMMITS] || attempt_finished(attempt))) {
        drill->resumes++;
        drill->restored_bytes += counters[COUNTER_RESTORED_BYTES];
        drill->restore_ns += counters[COUNTER_RESTORE_NS];
    }
    learn_times(&drill->planner, attempt);
    return sound;
}

/* An attempt shows how the program came back from the round's earlier faults. */
static void complete_outcomes(struct drill *drill, const struct round *round,
                              const struct attempt *attempt)
{
    if (!attempt_took_up_work(attempt))
        return;
    const uint64_t *counters = attempt->watch.counters;
    for (size_t i = round->first_outcome; i < drill->outcome_count; i++) {
        struct outcome *outcome = &drill->outcomes[i];
        if (!outcome->resumed) {
            outcome->resumed = true;
            outcome->resumed_epoch = counters[COUNTER_OPENED_EPOCH];
            outcome->steps_lost =
                outcome->step - min_u64(outcome->step, counters[COUNTER_OPENED_STEP]);
        }
        if (!outcome->next_step_ns && counters[COUNTER_FIRST_SEALED_AT_NS])
            outcome->next_step_ns = counters[COUNTER_FIRST_SEALED_AT_NS] - outcome->died_at;
    }
}

static bool record_fault(struct drill *drill, struct round *round, const struct plan *plan,
                         const struct attempt *attempt)
{
    if (!array_reserve(&drill->outcomes, &drill->outcome_capacity, drill->outcome_count + 1,
                       sizeof *drill->outcomes))
        return drill_check(drill, fail_memory());
    round->prepared = plan->preparatory;
    round->faults_left -= !plan->preparatory;
    struct outcome *outcome = &drill->outcomes[drill->outcome_count++];
    *outcome = (struct outcome){
        .plan = *plan,
        .number = plan->preparatory ? 0 : ++drill->delivered,
        .round = drill->rounds,
        .phase = attempt_phase(drill, attempt),
        .step = attempt->watch.counters[COUNTER_COMMITTED_STEP],
        .committed = attempt->watch.counters[COUNTER_COMMITS] > 0,
        .carried_on = attempt->carried_on,
        .died_at = attempt->ended_at,
    };
    if (drill->options->show)
        show_fault(outcome);
    return true;
}

static bool account_for_plan(struct drill *drill, struct round *round, const struct plan *plan,
                             const struct attempt *attempt)
{
    drill->missed += !attempt->fired;
    if (!planner_learn(&drill->planner, plan, attempt->fired))
        return drill_fail(drill, "undeliverable",
                          "cannot deliver a %s fault: time after time, the program finished first",
                          kind_names[plan->kind]);
    return !attempt->fired || record_fault(drill, round, plan, attempt);
}

static void advance_mark(struct drill *drill, struct round *round, const struct watch *watch)
{
    const uint64_t *counters = watch->counters;
    if (counters[COUNTER_SEALED_EPOCH] > round->mark.epoch)
        round->mark = (struct sealed_mark){
            counters[COUNTER_SEALED_EPOCH], counters[COUNTER_SEALED_STEP], watch->generation,
            counters[COUNTER_LAUNCHES_SKIPPED] + counters[COUNTER_LAUNCHES_RUN]};
    /* It was killed after it had ended cleanly, so it is right to start afresh. */
    if (watch->note.ending == ENDING_CLEAN) {
        round->mark = (struct sealed_mark){0};
        round->first_outcome = drill->outcome_count;
    }
}

/* False: the round has had its faults, or the program has no step left for one. */
static bool plan_fault(struct drill *drill, const struct round *round, struct plan *plan)
{
    uint64_t epochs = drill->undisturbed.watch.counters[COUNTER_SEALED_EPOCH];
    struct position position = {
        .commits_left = epochs - min_u64(epochs, round->mark.epoch),
        .faults_left = round->faults_left,
        .store_empty = round->mark.epoch == 0,
        .must_leave_epoch = drill->resumes == 0,
    };
    if (!position.faults_left || (!position.commits_left && !round->prepared))
        return false;
    *plan = planner_choose(&drill->planner, position);
    return true;
}

static bool play_attempt(struct drill *drill, struct round *round)
{
    struct plan plan;
    struct attempt attempt;
    bool planned = plan_fault(drill, round, &plan);
    bool sound = run_and_account(drill, planned ? &plan : NULL, &attempt);
    complete_outcomes(drill, round, &attempt);
    sound = sound && verdict_on_attempt(drill, &attempt, &round->mark) &&
            (!planned || account_for_plan(drill, round, &plan, &attempt));
    if (!sound)
        verdict_quote_errors(drill, &attempt);
    advance_mark(drill, round, &attempt.watch);
    round->finished = attempt_finished(&attempt);
    attempt_free(&attempt);
    return sound;
}

static bool play_round(struct drill *drill)
{
    if (!drill_check(drill, medium_remove(drill->store)))
        return false;
    uint64_t room = drill->undisturbed.watch.counters[COUNTER_SEALED] / COMMITS_PER_FAULT;
    struct round round = {
        .faults_left = min_u64(drill->options->kills - drill->delivered,
                               min_u64(max_u64(room, 2), MOST_FAULTS_IN_ROUND)),
        .first_outcome = drill->outcome_count,
    };
    drill->rounds++;
    if (drill->options->show)
        show_heading("Again, with %s", count_text(round.faults_left, "fault").text);
    while (!round.finished) {
        if (!play_attempt(drill, &round))
            return false;
        report_progress(drill, round.finished);
    }
    return true;
}

static bool used_device(const struct drill *drill)
{
    return drill->totals[COUNTER_RESIDENT_COMMITS] || drill->totals[COUNTER_INLINE_COMMITS];
}

static void identify_device(struct drill *drill)
{
    int count;
    if (used_device(drill) && (device_start_driver(drill->options->softgpu, &count) ||
                               device_describe(0, &drill->device)))
        drill->device = (struct device){.name = "unknown"};
}

/* Leaves out of the default mix what cannot happen to this program; refuses to if it was asked. */
static bool choose_kinds(struct drill *drill)
{
    unsigned possible = KIND_BIT(KIND_COUNT) - 1, asked = drill->options->kinds;
    if (!drill->totals[COUNTER_RESIDENT_COMMITS])
        possible &= ~KIND_BIT(KIND_HANG);
    if (!used_device(drill))
        possible &= ~KIND_BIT(KIND_DEVICE_ERROR);
    if (asked & ~possible & KIND_BIT(KIND_DEVICE_ERROR))
        return drill_fail(
            drill, "undeliverable",
            "cannot deliver a device-error fault: the program commits no device memory");
    if (asked & ~possible)
        return drill_fail(drill, "undeliverable",
                          "cannot deliver a hang fault: none of the program's commits goes through "
                          "the resident executor");
    drill->planner.kinds = drill->planner.owed = asked ? asked : possible;
    return true;
}

void drill_perform(struct drill *drill)
{
    const struct drill_options *options = drill->options;
    drill->planner = (struct planner){
        .random = options->seed, .evenly = options->show, .pieces = FIRST_GUESS_AT_PIECES};
    report_start(drill);
    if (options->show)
        show_heading("Undisturbed");
    bool sound = run_and_account(drill, NULL, &drill->undisturbed) && verdict_on_undisturbed(drill);
    identify_device(drill);
    if (!sound) {
        verdict_quote_errors(drill, &drill->undisturbed);
        return;
    }
    report_undisturbed(drill);
    sound = choose_kinds(drill);
    while (sound && drill->delivered < options->kills)
        sound = play_round(drill);
    if (sound && !drill->resumes)
        drill_fail(drill, "never-resumed",
                   "no fault left a sealed epoch to resume from, so the drill has shown nothing");
}
