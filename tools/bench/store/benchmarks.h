/* The benchmarks of a store, which need no device, and what they share. */
#ifndef BENCH_STORE_BENCHMARKS_H
#define BENCH_STORE_BENCHMARKS_H

#include "api/handle.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define COMMIT_BYTES (128 * KIB)
#define ROUNDS 5

static inline uint64_t shrunk(uint64_t size)
{
    return scaled(size, size / 16);
}

/* ---- main.c ---- */

concordia_store *bench_open(uint64_t capacity);

/* Commits, and waits. */
int bench_commit(concordia_store *store);

uint64_t bench_counter(concordia_store *store, const char *name);

/* ---- baselines.c. Each writes `count` times COMMIT_BYTES, and returns GB/s. ---- */

double baseline_memcpy(unsigned char *target, uint64_t span, const void *source, uint64_t count);

/* Over `keys` keys in turn, each in a transaction of its own. 0, after a skip: no LMDB. */
double baseline_lmdb(uint64_t keys, const void *source, uint64_t count);

/* In order, with `syncs` syncs: in pairs, around a write of one sector. */
double baseline_disk(const void *source, uint64_t count, uint64_t syncs);

/* ---- commits.c and upkeep.c ---- */

void bench_memory(void);
void bench_disk(void);
void bench_read(void);
void bench_churn(void);
void bench_opening(void);

#endif
