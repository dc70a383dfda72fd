/* The benchmarks, one to a file. Each replaces the store that CONCORDIA_STORE names. */
#ifndef BENCH_BENCHMARKS_H
#define BENCH_BENCHMARKS_H

extern const char embedded_bench_cu[];

void bench_commit(void);
void bench_decode(void);
void bench_gemm(void);
void bench_launch(void);
void bench_replay(void);
void bench_restore(void);
void bench_takeover(void);
void bench_tasks(void);
void bench_traced(void);

#endif
