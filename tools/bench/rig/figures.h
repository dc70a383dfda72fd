/* Repeated measurements, and the rows that report them. */
#ifndef RIG_FIGURES_H
#define RIG_FIGURES_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define SAMPLES_MAX 2048

/* Zeroed, it is empty. */
struct samples {
    size_t count;
    double values[SAMPLES_MAX];
};

void samples_add(struct samples *samples, double value);
double samples_median(struct samples *samples);

double us_since(uint64_t start);
double ms_since(uint64_t start);
double gb_per_s_since(uint64_t start, uint64_t bytes);

/* Starts a table: what its rows measure, and what the baseline beside each is. */
void table_begin(const char *baseline, const char *title_format, ...) PRINTF_LIKE(2, 3);

/* Both medians, each with half its interquartile range, their ratio, and the device. */
void table_row(struct samples *measured, struct samples *baseline, const char *unit,
               const char *label_format, ...) PRINTF_LIKE(4, 5);

#endif
