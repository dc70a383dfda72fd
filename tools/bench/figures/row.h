/* A row of a table of figures: what it measures, what it should reach, and how it is printed. */
#ifndef BENCH_ROW_H
#define BENCH_ROW_H

#include <stdio.h>

#include "tools/bench/figures/samples.h"

/* A measuring program's lines start with one of these. */
#define LINE_FIGURE "FIGURE: " /* row, samples, value, baseline, ratio, spread, and a note */
#define LINE_SKIP "SKIP: "
#define LINE_FAILED "FAILED: "

struct goal {
    enum {
        GOAL_NONE,
        RATIO_AT_MOST,
        RATIO_AT_LEAST,
        VALUE_AT_MOST
    } kind;
    double limit;
    const char *device; /* "GPU", "softgpu", part of a GPU's name, or NULL for any */
};

enum verdict {
    VERDICT_NOT_MEASURED,
    VERDICT_MET,
    VERDICT_MISSED
};

#define ROW_GOALS 2

struct row {
    const char *name;             /* for programs */
    const char *title, *baseline; /* shared with its neighbours; the baseline may be NULL */
    const char *label, *unit;
    struct goal goals[ROW_GOALS];
};

/* What was found for a row. */
struct finding {
    struct figure figure;
    enum verdict verdicts[ROW_GOALS];
    const char *note; /* with no figure, why not; may be empty */
};

/* `device` is the name that the driver gives, or NULL if there is none. */
enum verdict goal_judge(const struct goal *goal, const struct figure *figure, const char *device);

bool device_is_softgpu(const char *device);

void row_print_columns(FILE *to);

/* Starts with a heading, unless the last row had the same. */
void row_print(FILE *to, const struct row *row, const struct finding *finding);

#endif
