/* Running one part as a process of a measuring program, and taking its rows. */
#ifndef CKPTCTL_BENCH_RUNNER_H
#define CKPTCTL_BENCH_RUNNER_H

#include "tools/ckptctl/bench/report.h"

#define BENCH_DEFAULT_DISK "/var/tmp"

struct bench_runner {
    struct bench_report report;
    const char *disk_parent; /* NULL: the default */
    const char *model;       /* a folder, or "" */
    char *plain_preload;     /* "LD_PRELOAD=...", without the preload library */
    const char *device_lack; /* why there is no device */
    int stop_signal;         /* once there has been one, parts are only listed */
};

/* Every row of the part reaches the report, measured or not. Call supervisor_begin first. */
void bench_run_part(struct bench_runner *runner, const struct bench_part *part);

#endif
