#include "tools/bench/figures/samples.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

void samples_add(struct samples *samples, double value)
{
    if (samples->count < SAMPLES_MAX)
        samples->values[samples->count++] = value;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(const struct samples *samples, double share)
{
    if (samples->count == 0)
        return NAN;
    struct samples sorted = *samples;
    qsort(sorted.values, sorted.count, sizeof sorted.values[0], by_value);
    double place = share * (double)(sorted.count - 1);
    size_t below = (size_t)place, above = below + (below + 1 < sorted.count);
    return sorted.values[below] +
           (place - (double)below) * (sorted.values[above] - sorted.values[below]);
}

double samples_median(const struct samples *samples)
{
    return quantile(samples, 0.5);
}

static double spread_of(const struct samples *samples)
{
    double range = quantile(samples, 0.75) - quantile(samples, 0.25);
    return range > 0 ? range / 2 / samples_median(samples) : 0;
}

struct figure figure_of(const struct samples *measured, const struct samples *baseline)
{
    struct figure figure = {measured->count, samples_median(measured),
                            .spread = spread_of(measured)};
    if (baseline) {
        figure.baseline = samples_median(baseline);
        figure.ratio = figure.value / figure.baseline;
    }
    return figure;
}

struct figure figure_of_pairs(const struct samples *measured, const struct samples *baseline)
{
    struct samples ratios = {0}, partners = *baseline;
    for (size_t i = 0; i < measured->count; i++)
        samples_add(&ratios, measured->values[i] / baseline->values[i]);
    partners.count = measured->count;
    return (struct figure){ratios.count, samples_median(measured), samples_median(&partners),
                           samples_median(&ratios), spread_of(&ratios)};
}

/* The notch of a box plot: 1.58 interquartile ranges, over the root of the count. */
double figure_margin(const struct figure *figure)
{
    return 1.58 * 2 * figure->spread / sqrt((double)figure->samples);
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
