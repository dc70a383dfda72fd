/* The report for CI systems: a test case for each fault, and one for the verdict. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/ckptctl/drill/report.h"

/* print_plain already escapes every character that XML forbids. */
static void print_xml(FILE *to, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "&<>\"\n");
        print_plain(to, text, length);
        text += length;
        if (*text)
            fprintf(to, "&#%d;", *text++);
    }
}

static double in_seconds(uint64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

/* A fault has passed only once its round has ended with the right output. */
static bool is_unproven(const struct drill *drill, const struct outcome *outcome)
{
    return drill->failure.cause && outcome->round == drill->rounds;
}

static void print_fault(FILE *to, const struct drill *drill, const struct outcome *outcome)
{
    fprintf(to,
            "  <testcase classname=\"drill\" name=\"fault %" PRIu64 ": %s\" time=\"%.3f\">\n"
            "    %s%s",
            outcome->number, kind_names[outcome->plan.kind], in_seconds(outcome->next_step_ns),
            is_unproven(drill, outcome) ? "<skipped message=\"its round failed\"/>" : "",
            "<system-out>");
    fputs("struck ", to);
    if (drill_is_of_group(drill))
        fprintf(to, "rank %u ", outcome->plan.rank);
    fputs(report_moment(outcome).text, to);
    if (report_remark(outcome).text[0])
        fprintf(to, "; %s", report_remark(outcome).text);
    if (outcome->resumed)
        fprintf(to, "; resumed from epoch %" PRIu64 "; %s lost", outcome->resumed_epoch,
                count_text(outcome->steps_lost, "step").text);
    if (drill_is_of_group(drill))
        fprintf(to, "; %s rolled back", count_text(outcome->rolled_back, "epoch").text);
    fputs("</system-out>\n  </testcase>\n", to);
}

static void print_verdict(FILE *to, const struct failure *failure)
{
    fputs("  <testcase classname=\"drill\" name=\"resumes with identical output\">\n", to);
    if (failure->cause) {
        fprintf(to, "    <failure type=\"%s\" message=\"", failure->cause);
        print_xml(to, failure->message);
        fputs("\">", to);
        print_xml(to, failure->detail ? failure->detail : "");
        fputs("</failure>\n", to);
    }
    fputs("  </testcase>\n", to);
}

static void print_property(FILE *to, const char *name, const char *value)
{
    fprintf(to, "    <property name=\"%s\" value=\"", name);
    print_xml(to, value);
    fputs("\"/>\n", to);
}

void report_junit(const struct drill *drill, FILE *to)
{
    size_t skipped = 0;
    for (size_t i = 0; i < drill->outcome_count; i++)
        skipped += drill->outcomes[i].number && is_unproven(drill, &drill->outcomes[i]);
    fprintf(to,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<testsuite name=\"ckptctl drill\" tests=\"%" PRIu64 "\" failures=\"%d\" errors=\"0\" "
            "skipped=\"%zu\" time=\"%.3f\">\n  <properties>\n",
            drill->delivered + 1, drill->failure.cause != NULL, skipped,
            in_seconds(clock_now() - drill->began_at));
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, drill->options->seed);
    print_property(to, "program", drill->argv[0]);
    print_property(to, "seed", seed);
    print_property(to, "device", drill->device.name[0] ? drill->device.name : "none");
    fputs("  </properties>\n", to);

    for (size_t i = 0; i < drill->outcome_count; i++)
        if (drill->outcomes[i].number)
            print_fault(to, drill, &drill->outcomes[i]);
    print_verdict(to, &drill->failure);
    fputs("</testsuite>\n", to);
}
