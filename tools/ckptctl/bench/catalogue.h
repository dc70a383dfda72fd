/* Every part of `ckptctl bench`, with its rows and their goals. docs/performance.md has methods. */
#ifndef CKPTCTL_BENCH_CATALOGUE_H
#define CKPTCTL_BENCH_CATALOGUE_H

#include "tools/bench/figures/row.h"

enum bench_traits {
    NEEDS_DEVICE = 1,
    NEEDS_PRELOAD = 2,
    NEEDS_ENGINE = 4,
    NEEDS_DISK = 8,
    ON_REQUEST = 16 /* only if --only names it */
};

struct bench_part {
    const char *name;
    unsigned traits;
    const struct row *rows;
    size_t row_count;
};

extern const struct bench_part bench_parts[];
extern const size_t bench_part_count;

#endif
