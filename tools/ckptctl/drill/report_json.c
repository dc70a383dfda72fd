/* The report for programs. docs/drills.md lists its fields. */
#include "base/clock.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/report.h"

static json_t *count_if(bool known, uint64_t value)
{
    return known ? json_count(value) : json_null();
}

static json_t *seconds_or_null(uint64_t ns)
{
    return ns ? json_seconds(ns) : json_null();
}

static json_t *ratio(uint64_t amount, uint64_t unit)
{
    return unit ? json_real((double)amount / (double)unit) : json_null();
}

static json_t *outcome_json(const struct drill *drill, const struct outcome *outcome)
{
    static const char *const phases[PHASE_COUNT] = {"start-up", "takeover", "agreement",
                                                    "restore",  "step",     "exit"};
    static const char *const standbys[STANDBY_PLAN_COUNT] = {"none", "ready", "replaced", "killed"};
    json_t *fault = json_object();
    json_object_set_new(fault, "kind", json_text(kind_names[outcome->plan.kind]));
    json_object_set_new(fault, "counted", json_boolean(outcome->number));
    json_object_set_new(fault, "round", json_count(outcome->round));
    json_object_set_new(fault, "phase", json_text(phases[outcome->phase]));
    json_object_set_new(fault, "step", count_if(outcome->committed, outcome->step));
    json_object_set_new(fault, "resumed_epoch", count_if(outcome->resumed, outcome->resumed_epoch));
    json_object_set_new(fault, "steps_lost", count_if(outcome->resumed, outcome->steps_lost));
    json_object_set_new(fault, "next_step_seconds", seconds_or_null(outcome->next_step_ns));
    if (drill_is_of_group(drill)) {
        json_object_set_new(fault, "rank", json_count(outcome->plan.rank));
        json_object_set_new(fault, "rolled_back", json_count(outcome->rolled_back));
    }
    if (drill->options->standby) {
        json_object_set_new(fault, "standby", json_text(standbys[outcome->plan.standby]));
        json_object_set_new(fault, "took_over", json_boolean(outcome->took_over));
    }
    if (outcome->plan.kind == KIND_LOSE_STORE)
        json_object_set_new(fault, "replica_epoch",
                            count_if(outcome->replica_epoch, outcome->replica_epoch));
    if (outcome->plan.kind == KIND_HANG)
        json_object_set_new(fault, "carried_on", json_boolean(outcome->carried_on));
    return fault;
}

/* Only the counters that can be added up: the others are times, steps and epochs. */
static json_t *totals_json(const uint64_t *totals)
{
    json_t *counters = json_counters(totals);
#define X(id, name, meaning)            \
    if (!counter_adds_up(COUNTER_##id)) \
        json_object_del(counters, name);
    STORE_COUNTERS(X)
#undef X
    return counters;
}

static json_t *device_json(const struct device_info *device)
{
    if (!device->name[0])
        return json_null();
    const char *kind = device->emulated ? "softgpu" : device->major ? "gpu" : "unknown";
    return json_pack("{ss so}", "kind", kind, "name", json_text(device->name));
}

static json_t *failure_json(const struct failure *failure)
{
    if (!failure->cause)
        return json_null();
    return json_pack("{ss so so so}", "cause", failure->cause, "message",
                     json_text(failure->message), "detail", json_text(failure->detail), "rank",
                     count_if(failure->has_rank, failure->rank));
}

static json_t *undisturbed_json(const struct attempt *attempt)
{
    static const uint64_t none[COUNTER_COUNT];
    uint64_t duration = attempt->ended_at ? attempt->ended_at - attempt->began_at : 0;
    return json_pack(
        "{so so so}", "seconds", seconds_or_null(duration), "output_bytes",
        json_count(attempt_output_bytes(attempt)), "counters",
        json_counters(attempt->instances ? attempt->instances[0].watch.counters : none));
}

int report_json(const struct drill *drill)
{
    json_t *command = json_array(), *faults = json_array(), *report = json_object();
    for (char **word = drill->argv; *word; word++)
        json_array_append_new(command, json_text(*word));
    for (size_t i = 0; i < drill->outcome_count; i++)
        json_array_append_new(faults, outcome_json(drill, &drill->outcomes[i]));

    uint64_t logged = drill->totals[COUNTER_LOGGED_BYTES];
    json_object_set_new(report, "passed", json_boolean(!drill->failure.cause));
    json_object_set_new(report, "failure", failure_json(&drill->failure));
    json_object_set_new(report, "command", command);
    json_object_set_new(report, "seed", json_count(drill->options->seed));
    json_object_set_new(report, "ranks", json_count(drill->ranks));
    const struct instance *first = drill->undisturbed.instances;
    json_object_set_new(
        report, "medium",
        json_text(first && first->watch.opened ? medium_name(first->watch.medium) : NULL));
    json_object_set_new(report, "device", device_json(&drill->device));
    json_object_set_new(report, "seconds", json_seconds(clock_now() - drill->began_at));
    json_object_set_new(report, "rounds", json_count(drill->rounds));
    json_object_set_new(report, "faults_delivered", json_count(drill->delivered));
    json_object_set_new(report, "faults_missed", json_count(drill->missed));
    json_object_set_new(report, "median_next_step_seconds",
                        seconds_or_null(report_median_next_step(drill, false)));
    json_object_set_new(report, "takeovers", json_count(drill->takeovers));
    json_object_set_new(report, "median_takeover_seconds",
                        seconds_or_null(report_median_next_step(drill, true)));
    json_object_set_new(report, "logged_bytes_per_step",
                        ratio(logged, drill->totals[COUNTER_SEALED]));
    json_object_set_new(report, "logged_over_payload",
                        ratio(logged, drill->totals[COUNTER_PAYLOAD_BYTES]));
    json_object_set_new(report, "totals", totals_json(drill->totals));
    json_object_set_new(report, "undisturbed", undisturbed_json(&drill->undisturbed));
    json_object_set_new(report, "faults", faults);
    return print_json(report);
}
