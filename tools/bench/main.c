/* concordia-bench: what Concordia costs, each figure beside a baseline from the same run. */
#include "base/util.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/rig/program.h"

int main(int argc, char **argv)
{
    static const struct part parts[] = {
        {"decode", "ENGINE", bench_decode, "decoding with and without a commit for each token"},
        {"gemm", NULL, bench_gemm, "cuBLAS alone and beside the executor"},
        {"commit", NULL, bench_commit, "a commit with each tracker, against a copy to the host"},
        {"traced", NULL, bench_traced, "a traced commit, against one in a smaller region"},
        {"launch", NULL, bench_launch, "a hooked launch, against the driver's own"},
        {"replay", NULL, bench_replay, "a call that is recorded or replayed, against a plain one"},
        {"tasks", NULL, bench_tasks, "a task, against a kernel launch"},
        {"restore", NULL, bench_restore, "a restore, against a copy from pinned memory"},
        {"takeover", "MODEL", bench_takeover,
         "a standby's takeover, against restarts; a folder or tiny"},
    };
    return program_run(argc, argv, parts, COUNT_OF(parts));
}
