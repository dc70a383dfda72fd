/* Repeated measurements, and the figure that sums them up. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SAMPLES_MAX 2048

/* Zeroed, it is empty. Samples beyond its room are left out. */
struct samples {
    size_t count;
    double values[SAMPLES_MAX];
};

struct figure {
    size_t samples; /* 0: not measured */
    double value;
    double baseline, ratio; /* 0: it has no baseline */
    double spread;          /* half the interquartile range, as a share of the median */
};

void samples_add(struct samples *samples, double value);

/* NAN if there are none. */
double samples_median(const struct samples *samples);

/* The medians and their ratio, with the spread of `measured`. `baseline` may be NULL. */
struct figure figure_of(const struct samples *measured, const struct samples *baseline);

/*
 * For samples that were taken in pairs: the ratio and the spread are those of the pairs' ratios.
 * The baseline may have more after those.
 */
struct figure figure_of_pairs(const struct samples *measured, const struct samples *baseline);

/* How far the true median may lie from the figure's, at about 95% confidence, as a share of it. */
double figure_margin(const struct figure *figure);

double us_since(uint64_t start);
double ms_since(uint64_t start);
double gb_per_s_since(uint64_t start, uint64_t bytes);

#endif
