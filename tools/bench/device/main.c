/* concordia-bench-device: the parts of `ckptctl bench` that need a device. */
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/program.h"

int main(int argc, char **argv)
{
    static const struct part parts[] = {
        {"decode", "ENGINE", .run = bench_decode},
        {"delta", .run = bench_delta},
        {"growth", .run = bench_growth},
        {"tasks", .run = bench_tasks},
        {"swap", .run = bench_swap},
        {"restore", .run = bench_restore},
        {"instrumented", "ENGINE", .run = bench_instrumented},
        {"launch", .run = bench_launch},
        {"replay", .run = bench_replay},
        {"commit", .run = bench_commit},
        {"gemm", .run = bench_gemm},
        {"takeover", "ENGINE CKPTCTL MODEL", .run = bench_takeover},
    };
    return program_run(argc, argv, parts, COUNT_OF(parts));
}
