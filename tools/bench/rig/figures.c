#include "tools/bench/rig/figures.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define LABEL_WIDTH 40

void samples_add(struct samples *samples, double value)
{
    if (samples->count == SAMPLES_MAX)
        give_up("more than %d samples", SAMPLES_MAX);
    samples->values[samples->count++] = value;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(struct samples *samples, double share)
{
    if (samples->count == 0)
        give_up("a figure has no samples");
    qsort(samples->values, samples->count, sizeof samples->values[0], by_value);
    double place = share * (double)(samples->count - 1);
    size_t below = (size_t)place, above = below + (below + 1 < samples->count);
    return samples->values[below] +
           (place - (double)below) * (samples->values[above] - samples->values[below]);
}

double samples_median(struct samples *samples)
{
    return quantile(samples, 0.5);
}

double us_since(uint64_t start)
{
    return (double)(clock_now() - start) / (double)NS_PER_US;
}

double ms_since(uint64_t start)
{
    return us_since(start) / 1000;
}

double gb_per_s_since(uint64_t start, uint64_t bytes)
{
    return (double)bytes / (double)(clock_now() - start);
}

void table_begin(const char *baseline, const char *title_format, ...)
{
    va_list arguments;
    va_start(arguments, title_format);
    putchar('\n');
    vprintf(title_format, arguments);
    va_end(arguments);
    printf("\nBaseline: %s\n  %*s %10s %16s %10s %16s %8s  device\n", baseline, LABEL_WIDTH, "",
           "measured", "", "baseline", "", "ratio");
}

static void print_figure(struct samples *samples, const char *unit)
{
    double median = samples_median(samples);
    char spread[16] = "";
    if (samples->count > 1)
        snprintf(spread, sizeof spread, "+-%.1f%%",
                 50 * (quantile(samples, 0.75) - quantile(samples, 0.25)) / median);
    printf(" %10.*f %-7s %-8s", median < 10 ? 3 : 1, median, unit, spread);
}

void table_row(struct samples *measured, struct samples *baseline, const char *unit,
               const char *label_format, ...)
{
    char label[128];
    va_list arguments;
    va_start(arguments, label_format);
    vsnprintf(label, sizeof label, label_format, arguments);
    va_end(arguments);

    printf("  %-*s", LABEL_WIDTH, label);
    print_figure(measured, unit);
    print_figure(baseline, unit);
    printf(" %8.3f  %s\n", samples_median(measured) / samples_median(baseline), gpu.name);
}
