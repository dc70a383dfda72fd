/* What the benchmarks of `ckptctl bench` share. */
#ifndef CKPTCTL_BENCH_H
#define CKPTCTL_BENCH_H

#include <jansson.h>
#include <limits.h>

#include "api/handle.h"

#define COMMIT_BYTES (128 * KIB)

struct bench {
    char memory_path[PATH_MAX + 8], disk_path[PATH_MAX + 8]; /* for one file at a time */
    uint64_t shrink;                                         /* divides every size */
    bool prints;
    json_t *rows;
};

struct row {
    const char *name, *unit;
    double value;
    const char *baseline_name; /* NULL: there is none */
    double baseline;
    double least, most; /* the goal, for the ratio to the baseline or else the value; 0: none */
};

/* ---- rig.c ---- */

void bench_report(struct bench *bench, struct row row);

/* For a row that could not be measured, for the reason in this thread's message. */
void bench_skip(struct bench *bench, const char *name);

#define ROUNDS 5
struct rounds {
    struct round {
        double value, baseline;
    } items[ROUNDS];
    size_t count;
};

/* Both take the round with the median ratio. */
struct round rounds_median(struct rounds *rounds);
void bench_report_rounds(struct bench *bench, struct row row, struct rounds *rounds);

/* Gigabytes a second, from `start` until now. */
double bench_rate(uint64_t bytes, uint64_t start);

/* A capacity of 0 opens a reader; any other makes a new store. */
int bench_open(const char *path, uint64_t capacity, concordia_store **store);

/* Commits, and waits. */
int bench_commit(concordia_store *store);

uint64_t bench_counter(concordia_store *store, const char *name);

/* ---- baselines.c. Each writes `count` times COMMIT_BYTES. ---- */

double baseline_memcpy(unsigned char *target, uint64_t span, const void *source, uint64_t count);

/* Over `keys` keys in turn, each in a transaction of its own. */
int baseline_lmdb(const char *path, uint64_t keys, const void *source, uint64_t count,
                  double *rate);

/* In order, with `syncs` syncs: in pairs, around a write of one sector. */
int baseline_disk(const char *path, const void *source, uint64_t count, uint64_t syncs,
                  double *rate);

/* ---- commits.c and upkeep.c. A failure means that the rest could not be measured. ---- */

int bench_memory(struct bench *bench);
int bench_disk(struct bench *bench);
int bench_read(struct bench *bench);
int bench_churn(struct bench *bench);
int bench_opening(struct bench *bench);

#endif
