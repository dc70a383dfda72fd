/* The benchmarks of a device. tools/ckptctl/bench/catalogue.c lists their rows, in order. */
#ifndef BENCH_BENCHMARKS_H
#define BENCH_BENCHMARKS_H

extern const char embedded_bench_cu[];

enum operand {
    OPERAND_ENGINE,
    OPERAND_CKPTCTL,
    OPERAND_MODEL /* a folder, or "" */
};

#define TASK_TIMEOUT_MS 60000

void bench_commit(void);
void bench_decode(void);
void bench_delta(void);
void bench_gemm(void);
void bench_growth(void);
void bench_instrumented(void);
void bench_launch(void);
void bench_replay(void);
void bench_restore(void);
void bench_swap(void);
void bench_takeover(void);
void bench_tasks(void);

#endif
