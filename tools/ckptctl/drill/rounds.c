/* The course of a drill. A round starts with a fresh store, and ends when an attempt finishes. */
#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/ledger.h"
#include "tools/ckptctl/drill/offsite.h"
#include "tools/ckptctl/drill/report.h"
#include "tools/ckptctl/drill/show.h"
#include "tools/ckptctl/drill/site.h"
#include "tools/ckptctl/drill/takeover.h"
#include "tools/ckptctl/drill/verdict.h"

/* A round takes no more faults than leave the program this much room. */
#define COMMITS_PER_FAULT 4
#define MOST_FAULTS_IN_ROUND 20
#define FIRST_GUESS_AT_PIECES 2

struct round {
    uint64_t faults_left;
    size_t first_outcome;
    struct sealed_mark mark;
    bool prepared; /* the last fault was a preparatory kill */
    bool finished;
    bool has_next_plan;
    struct plan next_plan; /* with --standby, chosen an attempt ahead */
};

/* Later attempts find their caches warm, so the newest times are the best guide. */
static void learn_times(struct planner *planner, const struct instance *instance)
{
    const uint64_t *counters = instance->watch.counters;
    if (instance->watch.opened && instance->promoted) {
        planner->phase_ns[PHASE_TAKEOVER] =
            counters[COUNTER_OPENED_AT_NS] - instance->watch.began_at;
    } else if (instance->watch.opened) {
        uint64_t opened_at = counters[COUNTER_OPENED_AT_NS];
        uint64_t locked_at =
            instance->locked_at ? min_u64(instance->locked_at, opened_at) : opened_at;
        planner->phase_ns[PHASE_START_UP] = locked_at - instance->watch.began_at;
        planner->phase_ns[PHASE_AGREEMENT] = opened_at - locked_at;
    }
    uint64_t first = counters[COUNTER_FIRST_SEALED_AT_NS], last = counters[COUNTER_SEALED_AT_NS];
    if (!first || last < first)
        return;
    planner->phase_ns[PHASE_RESTORE] = first - counters[COUNTER_OPENED_AT_NS];
    if (counters[COUNTER_SEALED] > 1 && !counters[COUNTER_WATCHDOG_TRIPS])
        planner->phase_ns[PHASE_STEP] = (last - first) / (counters[COUNTER_SEALED] - 1);
    if (instance_finished(instance))
        planner->phase_ns[PHASE_EXIT] = instance->ended_at - min_u64(last, instance->ended_at);
}

static bool run_and_account(struct drill *drill, const struct round *round, const struct plan *plan,
                            struct attempt *attempt)
{
    bool sound = attempt_run(drill, plan, round->has_next_plan ? &round->next_plan : NULL, attempt);
    ledger_add_attempt(drill, attempt, round->first_outcome);
    if (sound)
        learn_times(&drill->planner, &attempt->instances[0]);
    return sound;
}

static bool account_for_plan(struct drill *drill, struct round *round, const struct plan *plan,
                             const struct attempt *attempt)
{
    bool as_planned = attempt->fired && !attempt->early;
    drill->missed += !as_planned;
    if (!planner_learn(&drill->planner, plan, as_planned))
        return drill_fail(drill, "undeliverable", "cannot deliver a %s fault: time after time, %s",
                          kind_names[plan->kind],
                          attempt->early ? "it came before the standby"
                                         : "the program finished first");
    if (!attempt->fired)
        return true;
    bool counts = as_planned && !plan->preparatory;
    round->prepared = plan->preparatory;
    round->faults_left -= counts;
    return ledger_add_fault(drill, plan, attempt, counts);
}

static void advance_mark(struct drill *drill, struct round *round, const struct attempt *attempt)
{
    resumption_advance(&round->mark, attempt);
    /* It was killed after it had ended cleanly, so it is right to start afresh. */
    if (attempt->instances[0].watch.note.ending == ENDING_CLEAN) {
        round->mark = (struct sealed_mark){0};
        round->first_outcome = drill->outcome_count;
    }
}

/* False: the round has had its faults, or the program has no step left for one. */
static bool plan_fault(struct drill *drill, struct round *round, struct plan *plan)
{
    uint64_t epochs = attempt_least(&drill->undisturbed, COUNTER_SEALED_EPOCH);
    struct position position = {
        .commits_left = epochs - min_u64(epochs, round->mark.epoch),
        .faults_left = round->faults_left,
        .store_empty = round->mark.epoch == 0,
        .must_leave_epoch = drill->resumes == 0,
    };
    struct planner *planner = &drill->planner;
    bool has_room = position.commits_left >= planner_fewest_commits(planner) || round->prepared;
    if (round->has_next_plan)
        *plan = round->next_plan;
    else if (position.faults_left && has_room && !drill->standbys)
        *plan = planner_choose(planner, position);
    else
        return false;
    round->has_next_plan = plan_ends_in_takeover(plan) &&
                           planner_look_ahead(planner, position, plan, &round->next_plan);
    return true;
}

static bool play_attempt(struct drill *drill, struct round *round)
{
    struct plan plan = {0};
    struct attempt attempt;
    bool planned = plan_fault(drill, round, &plan);
    bool sound = run_and_account(drill, round, planned ? &plan : NULL, &attempt);
    sound = sound && verdict_on_attempt(drill, &attempt, &round->mark) &&
            (!planned || account_for_plan(drill, round, &plan, &attempt));
    if (sound)
        advance_mark(drill, round, &attempt);
    else
        verdict_quote_errors(drill, &attempt);
    if (sound && attempt.fired && plan.kind == KIND_LOSE_STORE)
        sound = offsite_lose_stores(drill, &round->mark);
    round->finished = attempt_finished(&attempt);
    instances_free(drill, attempt.instances);
    return sound;
}

static bool play_round(struct drill *drill)
{
    if (!drill_check(drill, site_clear(drill)) || !offsite_clear(drill))
        return false;
    uint64_t room = attempt_least(&drill->undisturbed, COUNTER_SEALED) / COMMITS_PER_FAULT;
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
    return offsite_can_be_pulled(drill);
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
        drill->device = (struct device_info){.name = "unknown"};
}

/* Leaves out of the default mix what cannot happen to this program; refuses to if it was asked. */
static bool choose_kinds(struct drill *drill)
{
    unsigned possible = KIND_BIT(KIND_COUNT) - 1, asked = drill->options->kinds;
    possible &= ~KIND_BIT(drill->options->standby ? KIND_KILL_RESTORE : KIND_STOP);
    if (!drill->options->replica)
        possible &= ~KIND_BIT(KIND_LOSE_STORE);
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
    drill->planner = (struct planner){.random = options->seed,
                                      .ranks = drill->ranks,
                                      .has_standby = options->standby,
                                      .evenly = options->show,
                                      .pieces = FIRST_GUESS_AT_PIECES};
    report_start(drill);
    if (options->show)
        show_heading("Undisturbed");
    bool sound = run_and_account(drill, &(struct round){0}, NULL, &drill->undisturbed) &&
                 verdict_on_undisturbed(drill);
    identify_device(drill);
    if (!sound) {
        verdict_quote_errors(drill, &drill->undisturbed);
        return;
    }
    report_undisturbed(drill);
    sound = choose_kinds(drill);
    while (sound && drill->delivered < options->kills)
        sound = play_round(drill);
    takeover_cancel(drill);
    if (sound && options->standby && !drill->takeovers)
        drill_fail(drill, "no-takeover",
                   "no fault left a standby to take over, so the drill has shown nothing");
    if (sound && !drill->resumes)
        drill_fail(drill, "never-resumed",
                   "no fault left a sealed epoch to resume from, so the drill has shown nothing");
}
