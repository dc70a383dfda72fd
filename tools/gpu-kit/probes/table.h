/* The probes' figures, printed as `ckptctl bench` prints its own. */
#ifndef PROBES_TABLE_H
#define PROBES_TABLE_H

#include "base/error.h"
#include "tools/bench/figures/samples.h"

/* Starts a table: what its rows measure, and what the baseline beside each is. */
void table_begin(const char *baseline, const char *title_format, ...) PRINTF_LIKE(2, 3);

void table_row(const struct samples *measured, const struct samples *baseline, const char *unit,
               const char *label_format, ...) PRINTF_LIKE(4, 5);

#endif
