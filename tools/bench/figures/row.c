#include "tools/bench/figures/row.h"

#include <string.h>

#define LABEL_WIDTH 36
#define UNIT_WIDTH 6
#define FIGURE_WIDTH 52

bool device_is_softgpu(const char *device)
{
    return strcasestr(device, "softgpu") != NULL;
}

static bool applies(const struct goal *goal, const char *device)
{
    if (!goal->device || !device)
        return !goal->device;
    if (device_is_softgpu(device))
        return device_is_softgpu(goal->device);
    return strcmp(goal->device, "GPU") == 0 || strstr(device, goal->device);
}

enum verdict goal_judge(const struct goal *goal, const struct figure *figure, const char *device)
{
    if (goal->kind == GOAL_NONE || figure->samples == 0 || !applies(goal, device))
        return VERDICT_NOT_MEASURED;
    double found = goal->kind == VALUE_AT_MOST ? figure->value : figure->ratio;
    bool met = goal->kind == RATIO_AT_LEAST ? found >= goal->limit : found <= goal->limit;
    return met ? VERDICT_MET : VERDICT_MISSED;
}

void row_print_columns(FILE *to)
{
    fprintf(to, "  %*s %9s %16s %16s %7s  %s\n", LABEL_WIDTH, "", "measured", "baseline", "ratio",
            "spread", "goal");
}

/* Whether `text` differs from `last`, which it then replaces. */
static bool is_news(char *last, size_t room, const char *text)
{
    bool differs = strncmp(last, text, room - 1) != 0;
    snprintf(last, room, "%s", text);
    return differs;
}

static void print_heading(FILE *to, const struct row *row)
{
    static char last[256];
    char heading[sizeof last];
    snprintf(heading, sizeof heading, "%s%s%s", row->title, row->baseline ? ", against " : "",
             row->baseline ? row->baseline : "");
    if (is_news(last, sizeof last, heading))
        fprintf(to, "%s\n", heading);
}

/* About four digits that count. */
static int decimals(double number)
{
    return number >= 1000 ? 0 : number >= 100 ? 1 : number >= 10 ? 2 : number >= 0.1 ? 3 : 5;
}

/* Blanks are printed only before what follows them. Returns how many are still owed. */
static int print_figure(FILE *to, const struct figure *figure, const char *unit)
{
    if (figure->samples == 0)
        return FIGURE_WIDTH - fprintf(to, " not measured");
    int width = fprintf(to, " %9.*f %s", decimals(figure->value), figure->value, unit);
    if (figure->baseline > 0) {
        int blanks = UNIT_WIDTH - (int)strlen(unit);
        width +=
            fprintf(to, "%*s %9.*f %-*s %9.*f", blanks, "", decimals(figure->baseline),
                    figure->baseline, UNIT_WIDTH, unit, decimals(figure->ratio), figure->ratio);
    }
    if (figure->samples > 1)
        width += fprintf(to, " %*.1f%%", FIGURE_WIDTH - 2 - width, 100 * figure->spread);
    return FIGURE_WIDTH - width;
}

static void print_goal(FILE *to, const struct goal *goal, const char *unit, enum verdict verdict)
{
    static const char *const words[] = {"not measured", "met", "MISSED"};
    fprintf(to, "%s %g", goal->kind == RATIO_AT_LEAST ? ">=" : "<=", goal->limit);
    if (goal->kind == VALUE_AT_MOST)
        fprintf(to, " %s", unit);
    if (goal->device)
        fprintf(to, " on %s", goal->device);
    fprintf(to, ": %s", words[verdict]);
}

void row_print(FILE *to, const struct row *row, const struct finding *finding)
{
    static char last_reason[256];
    bool is_measured = finding->figure.samples > 0;
    print_heading(to, row);
    fprintf(to, "  %-*s", LABEL_WIDTH, row->label);
    int blanks = print_figure(to, &finding->figure, row->unit);
    for (size_t i = 0; i < ROW_GOALS && row->goals[i].kind; i++) {
        fprintf(to, "%*s", i ? 0 : blanks + 2, i ? "; " : "");
        print_goal(to, &row->goals[i], row->unit, finding->verdicts[i]);
    }
    fputc('\n', to);

    bool is_new = is_news(last_reason, sizeof last_reason, is_measured ? "" : finding->note);
    if (*finding->note && (is_measured || is_new))
        fprintf(to, "      %s\n", finding->note);
    fflush(to);
}
