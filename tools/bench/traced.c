/* Whether a traced commit's cost follows what changed, and not the region's size. */
#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kv.h"
#include "tools/bench/rig/figures.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define TOKENS scaled(512, 8)
#define GROWTH 10
#define ROUNDS scaled(4, 1) /* in turn, so that a change in the machine's speed meets both */
#define COMMITS scaled(100, 3)

static void measure(struct kv *kv, struct samples *cost)
{
    kv_start(kv, "auto", CONCORDIA_TRACK_TRACED);
    uint64_t before = kv_counter(kv, "traced_epochs");
    for (uint64_t i = 0; i < COMMITS; i++) {
        kv_write(kv);
        CU(cuStreamSynchronize(gpu.stream));
        uint64_t start = clock_now();
        kv_commit(kv);
        kv_wait(kv);
        samples_add(cost, us_since(start));
    }
    if (kv_counter(kv, "traced_epochs") - before != COMMITS)
        give_up("the commits were not traced: run this under `ckptctl run`");
    kv_close(kv);
}

void bench_traced(void)
{
    gpu_open(embedded_bench_cu);
    CU(cuModuleLoadData(&gpu.module, gpu.ptx)); /* a cubin would be opaque */
    struct kv small, large;
    kv_allocate(&small, TOKENS);
    kv_allocate(&large, GROWTH * TOKENS);
    table_begin("the same changes to a region a tenth as large",
                "A traced commit, until it is sealed, of %s in a region of %s",
                size_text(large.token_bytes).text, size_text(large.bytes).text);
    for (int contiguous = 1; contiguous >= 0; contiguous--) {
        struct samples cost = {0}, baseline = {0};
        small.is_contiguous = large.is_contiguous = contiguous;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            measure(&small, &baseline);
            measure(&large, &cost);
        }
        table_row(&cost, &baseline, "us", contiguous ? "one run of bytes" : "a row in each tensor");
    }
}
