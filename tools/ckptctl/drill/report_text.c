/* The report for people. */
#include <inttypes.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/drill/report.h"
#include "tools/ckptctl/drill/show.h"

#define ROW "%5s  %-13s %-18s %13s %11s %10s%s\n"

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
    printf(" with %s, seed %" PRIu64 ".\n", count_text(drill->options->kills, "fault").text,
           drill->options->seed);
    fflush(stdout);
}

void report_undisturbed(const struct drill *drill)
{
    const struct attempt *attempt = &drill->undisturbed;
    if (reports_as_it_goes(drill))
        printf("Undisturbed, it seals %s and prints %s in %s.\n\n",
               count_text(attempt->watch.counters[COUNTER_SEALED], "epoch").text,
               size_text(attempt->output.length).text,
               duration_text(attempt->ended_at - attempt->watch.began_at).text);
    fflush(stdout);
}

struct short_text report_moment(const struct outcome *outcome)
{
    static const char *const moments[PHASE_COUNT] = {[PHASE_START_UP] = "in start-up",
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

static struct short_text number_if(bool known, uint64_t number)
{
    struct short_text cell = {"-"};
    if (known)
        snprintf(cell.text, sizeof cell.text, "%" PRIu64, number);
    return cell;
}

static void print_next_row(struct drill *drill)
{
    if (drill->outcomes_printed == 0)
        printf(ROW, "#", "fault", "struck", "epoch resumed", "steps lost", "next step", "");
    const struct outcome *outcome = &drill->outcomes[drill->outcomes_printed++];
    printf(ROW, number_if(outcome->number, outcome->number).text, kind_names[outcome->plan.kind],
           report_moment(outcome).text, number_if(outcome->resumed, outcome->resumed_epoch).text,
           number_if(outcome->resumed, outcome->steps_lost).text,
           outcome->next_step_ns ? duration_text(outcome->next_step_ns).text : "-",
           outcome->carried_on ? "  carried on, then killed" : "");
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

uint64_t report_median_next_step(const struct drill *drill)
{
    uint64_t *times = calloc(drill->outcome_count + 1, sizeof *times);
    if (!times)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < drill->outcome_count; i++)
        if (drill->outcomes[i].next_step_ns)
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
                "%" PRIu64 " parked, %" PRIu64 " swapped, %" PRIu64 " lifetime, %" PRIu64
                " idle, %" PRIu64 " watchdog",
                totals[COUNTER_EXITS_PARKED], totals[COUNTER_EXITS_SWAPPED],
                totals[COUNTER_EXITS_LIFETIME], totals[COUNTER_EXITS_IDLE],
                totals[COUNTER_EXITS_WATCHDOG]);
}

static void print_summary(const struct drill *drill)
{
    const uint64_t *totals = drill->totals;
    uint64_t logged = totals[COUNTER_LOGGED_BYTES], payload = totals[COUNTER_PAYLOAD_BYTES];
    print_field("device", "%s%s", drill->device.name[0] ? drill->device.name : "none",
                drill->device.emulated ? " (on the CPU: these times are not a GPU's)" : "");
    print_field("medium", "%s", medium_name(drill->undisturbed.watch.medium));
    if (payload)
        print_field("logged", "%s per step, %.2f times the state that changed",
                    size_text(logged / totals[COUNTER_SEALED]).text,
                    (double)logged / (double)payload);
    uint64_t median = report_median_next_step(drill);
    if (median)
        print_field("time to resume", "%s from death to the next sealed step (median)",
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
        printf(": after %s the output is identical, and no sealed step was lost.\n",
               count_text(drill->delivered, "fault").text);
        return;
    }
    show_styled(STYLE_BAD, "FAIL");
    fputs(": ", stdout);
    print_plain(stdout, failure->message, strlen(failure->message));
    printf(".\n%s", failure->detail ? failure->detail : "");
}
