/* The report of `ckptctl bench`: a table that grows as the rows come, and the same as JSON. */
#ifndef CKPTCTL_BENCH_REPORT_H
#define CKPTCTL_BENCH_REPORT_H

#include <jansson.h>

#include "tools/ckptctl/bench/catalogue.h"
#include "tools/ckptctl/common/device.h"

struct bench_report {
    FILE *table;
    bool quick;
    const struct device_info *device; /* NULL: there is none, or no part needs one */
    json_t *json;
    unsigned verdicts[3]; /* how many goals had each */
    bool has_failure;
};

/* Takes the first three fields as they are. `cuda_version` is as the driver gives it. */
void bench_report_begin(struct bench_report *report, int cuda_version);

/* A figure with no samples stands for a row that was skipped, or else `failed`. */
void bench_report_row(struct bench_report *report, const struct bench_part *part,
                      const struct row *row, struct figure figure, const char *note, bool failed);

void bench_report_end(const struct bench_report *report);

#endif
