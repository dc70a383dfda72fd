/* The report for people. */
#include <inttypes.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/report.h"
#include "tools/ckptctl/drill/show.h"

struct row {
    struct short_text number, fault, rank, struck, resumed, lost, rolled_back, next_step, remark;
};

static bool reports_as_it_goes(const struct drill *drill)
{
    return !drill->options->json && !drill->options->show;
}

void report_start(const struct drill *drill)
{
    if (!reports_as_it_goes(drill))
        return;
    const char *name = basename(drill->argv[0]);
    fputs("Drilling ", stdout);
    print_plain(stdout, name, strlen(name));
    if (drill->options->standby)
        fputs(" and its standby", stdout);
    if (drill_is_of_group(drill))
        printf(" as %u ranks", drill->ranks);
    printf(" with %s, seed %" PRIu64 ".\n", count_text(drill->options->kills, "fault").text,
           drill->options->seed);
    fflush(stdout);
}

void report_undisturbed(const struct drill *drill)
{
    const struct attempt *attempt = &drill->undisturbed;
    if (reports_as_it_goes(drill))
        printf("Undisturbed, it seals %s and prints %s in %s.\n\n",
               count_text(attempt_least(attempt, COUNTER_SEALED), "epoch").text,
               size_text(attempt_output_bytes(attempt)).text,
               duration_text(attempt->ended_at - attempt->began_at).text);
    fflush(stdout);
}

struct short_text report_moment(const struct outcome *outcome)
{
    static const char *const moments[PHASE_COUNT] = {[PHASE_START_UP] = "in start-up",
                                                     [PHASE_TAKEOVER] = "while taking over",
                                                     [PHASE_AGREEMENT] = "in the agreement",
                                                     [PHASE_RESTORE] = "before any commit",
                                                     [PHASE_EXIT] = "on the way out"};
    struct short_text moment;
    if (outcome->plan.kind == KIND_KILL_RESTORE)
        snprintf(moment.text, sizeof moment.text, "restoring piece %" PRIu64, outcome->plan.at);
    else if (outcome->phase == PHASE_STEP)
        snprintf(moment.text, sizeof moment.text, "at step %" PRIu64, outcome->step);
    else
        snprintf(moment.text, sizeof moment.text, "%s", moments[outcome->phase]);
    return moment;
}

struct short_text report_remark(const struct outcome *outcome)
{
    const char *hang = outcome->carried_on ? "carried on, then killed" : "", *standby = "";
    if (outcome->took_over)
        standby = outcome->plan.standby == STANDBY_REPLACED ? "a second standby took over"
                                                            : "the standby took over";
    else if (plan_ends_in_takeover(&outcome->plan))
        standby = "the takeover was cut short";
    else if (outcome->plan.standby == STANDBY_KILLED)
        standby = "the standby was killed too";
    struct short_text remark;
    if (outcome->replica_epoch)
        snprintf(remark.text, sizeof remark.text, "the replica held epoch %" PRIu64,
                 outcome->replica_epoch);
    else
        snprintf(remark.text, sizeof remark.text, "%s%s%s", hang, *hang && *standby ? "; " : "",
                 standby);
    return remark;
}

static struct short_text number_if(bool known, uint64_t number)
{
    struct short_text cell = {"-"};
    if (known)
        snprintf(cell.text, sizeof cell.text, "%" PRIu64, number);
    return cell;
}

static void print_row(const struct drill *drill, const struct row *row)
{
    printf("%5s  %-13s ", row->number.text, row->fault.text);
    if (drill_is_of_group(drill))
        printf("%4s  ", row->rank.text);
    printf("%-18s %13s %11s ", row->struck.text, row->resumed.text, row->lost.text);
    if (drill_is_of_group(drill))
        printf("%12s ", row->rolled_back.text);
    printf("%10s%s%s\n", row->next_step.text, row->remark.text[0] ? "  " : "", row->remark.text);
}

static void print_next_row(struct drill *drill)
{
    static const struct row heading = {{"#"},           {"fault"},         {"rank"},
                                       {"struck"},      {"epoch resumed"}, {"steps lost"},
                                       {"rolled back"}, {"next step"},     {""}};
    if (drill->outcomes_printed == 0)
        print_row(drill, &heading);
    const struct outcome *outcome = &drill->outcomes[drill->outcomes_printed++];
    struct row row = {
        .number = number_if(outcome->number, outcome->number),
        .remark = report_remark(outcome),
        .rank = number_if(true, outcome->plan.rank),
        .struck = report_moment(outcome),
        .resumed = number_if(outcome->resumed, outcome->resumed_epoch),
        .lost = number_if(outcome->resumed, outcome->steps_lost),
        .rolled_back = number_if(true, outcome->rolled_back),
        .next_step =
            outcome->next_step_ns ? duration_text(outcome->next_step_ns) : number_if(false, 0),
    };
    snprintf(row.fault.text, sizeof row.fault.text, "%s", kind_names[outcome->plan.kind]);
    print_row(drill, &row);
}

void report_progress(struct drill *drill, bool round_finished)
{
    if (!reports_as_it_goes(drill))
        return;
    while (drill->outcomes_printed < drill->outcome_count &&
           (round_finished || drill->outcomes[drill->outcomes_printed].next_step_ns))
        print_next_row(drill);
    if (round_finished)
        printf("%5s  round %" PRIu64 " ran to the end, with identical output\n", "", drill->rounds);
    fflush(stdout);
}

static int compare_times(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

uint64_t report_median_next_step(const struct drill *drill, bool takeovers_only)
{
    uint64_t *times = calloc(drill->outcome_count + 1, sizeof *times);
    if (!times)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < drill->outcome_count; i++)
        if (drill->outcomes[i].next_step_ns && (drill->outcomes[i].took_over || !takeovers_only))
            times[count++] = drill->outcomes[i].next_step_ns;
    qsort(times, count, sizeof *times, compare_times);
    uint64_t median = count ? (times[(count - 1) / 2] + times[count / 2]) / 2 : 0;
    free(times);
    return median;
}

static void print_executor(const uint64_t *totals)
{
    uint64_t resident = totals[COUNTER_RESIDENT_COMMITS];
    uint64_t staged = resident + totals[COUNTER_INLINE_COMMITS];
    if (!staged)
        return;
    print_field("commits",
                "%" PRIu64 " by the resident executor (%" PRIu64 "%%), %" PRIu64 " inline",
                resident, 100 * resident / staged, totals[COUNTER_INLINE_COMMITS]);
    print_field("executor exits",
                "%" PRIu64 " parked, %" PRIu64 " for inline, %" PRIu64 " swapped, %" PRIu64
                " lifetime, %" PRIu64 " idle, %" PRIu64 " watchdog",
                totals[COUNTER_EXITS_PARKED], totals[COUNTER_EXITS_FOR_INLINE],
                totals[COUNTER_EXITS_SWAPPED], totals[COUNTER_EXITS_LIFETIME],
                totals[COUNTER_EXITS_IDLE], totals[COUNTER_EXITS_WATCHDOG]);
}

static void print_summary(const struct drill *drill)
{
    const uint64_t *totals = drill->totals;
    uint64_t logged = totals[COUNTER_LOGGED_BYTES], payload = totals[COUNTER_PAYLOAD_BYTES];
    print_field("device", "%s%s", drill->device.name[0] ? drill->device.name : "none",
                drill->device.emulated ? " (on the CPU: these times are not a GPU's)" : "");
    print_field("medium", "%s", medium_name(drill->undisturbed.instances[0].watch.medium));
    if (payload)
        print_field("logged", "%s per step%s, %.2f times the state that changed",
                    size_text(logged / totals[COUNTER_SEALED]).text,
                    drill_is_of_group(drill) ? " and rank" : "", (double)logged / (double)payload);
    uint64_t median = report_median_next_step(drill, false);
    if (median)
        print_field("time to resume", "%s from death to the next sealed step (median)",
                    duration_text(median).text);
    median = report_median_next_step(drill, true);
    if (median)
        print_field("takeovers", "%" PRIu64 ", after which that was %s (median)", drill->takeovers,
                    duration_text(median).text);
    if (drill->resumes)
        print_field("restoring", "%s in %s (mean)",
                    size_text(drill->restored_bytes / drill->resumes).text,
                    duration_text(drill->restore_ns / drill->resumes).text);
    if (totals[COUNTER_REPLAYED_CALLS])
        print_field("replay", "%s checked; %" PRIu64 " launches skipped, %" PRIu64 " run",
                    count_text(totals[COUNTER_REPLAYED_CALLS], "call").text,
                    totals[COUNTER_LAUNCHES_SKIPPED], totals[COUNTER_LAUNCHES_RUN]);
    print_executor(totals);
    putchar('\n');
}

static const char *what_was_kept(const struct drill *drill)
{
    for (size_t i = 0; i < drill->outcome_count; i++)
        if (drill->outcomes[i].plan.kind == KIND_LOSE_STORE)
            return "no step that had reached the replica";
    return drill_is_of_group(drill) ? "no step that all ranks had sealed" : "no sealed step";
}

void report_text(struct drill *drill)
{
    show_gap();
    while (drill->outcomes_printed < drill->outcome_count)
        print_next_row(drill);
    if (drill->rounds)
        putchar('\n');
    if (drill->rounds && drill->totals[COUNTER_SEALED])
        print_summary(drill);

    const struct failure *failure = &drill->failure;
    if (!failure->cause) {
        show_styled(STYLE_GOOD, "PASS");
        printf(": after %s the output is identical, and %s was lost.\n",
               count_text(drill->delivered, "fault").text, what_was_kept(drill));
        return;
    }
    show_styled(STYLE_BAD, "FAIL");
    fputs(": ", stdout);
    print_plain(stdout, failure->message, strlen(failure->message));
    printf(".\n%s", failure->detail ? failure->detail : "");
}
