/* What a commit of one token costs with each tracker and executor. */
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kv.h"
#include "tools/bench/rig/figures.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define ROUNDS scaled(15, 2)
#define STEPS_IN_ROUND scaled(32, 3)

struct cost {
    struct samples call;    /* the calling thread's time, for one step alone */
    struct samples latency; /* from the start of that step until its bytes are safe */
    struct samples steady;  /* for each of many steps in a row */
};

/* One way to keep a step's bytes. */
struct keeper {
    void (*keep)(struct kv *kv);
    void (*wait)(struct kv *kv);
};

static struct pinned copy;

/* The least that any checkpoint could do: one contiguous copy, and no log. */
static void copy_token(struct kv *kv)
{
    CU(cuMemcpyDtoHAsync(copy.host, kv->memory, kv->token_bytes, gpu.stream));
}

static void wait_for_copy(struct kv *kv)
{
    (void)kv;
    CU(cuStreamSynchronize(gpu.stream));
}

static void run_round(struct kv *kv, struct keeper keeper, struct cost *cost)
{
    for (uint64_t i = 0; i < STEPS_IN_ROUND; i++) {
        uint64_t start = clock_now();
        kv_write(kv);
        uint64_t called = clock_now();
        keeper.keep(kv);
        samples_add(&cost->call, us_since(called));
        keeper.wait(kv);
        samples_add(&cost->latency, us_since(start));
    }
    uint64_t start = clock_now();
    for (uint64_t i = 0; i < STEPS_IN_ROUND; i++) {
        kv_write(kv);
        keeper.keep(kv);
    }
    keeper.wait(kv);
    samples_add(&cost->steady, us_since(start) / (double)STEPS_IN_ROUND);
}

static void measure(struct kv *kv, const char *executor, enum concordia_tracker tracker,
                    const char *name)
{
    struct cost cost = {0}, baseline = {0};
    for (uint64_t i = 0; i < ROUNDS; i++)
        run_round(kv, (struct keeper){copy_token, wait_for_copy}, &baseline);

    kv_start(kv, executor, tracker);
    uint64_t first_step = kv->step, logged = kv_counter(kv, "logged_bytes");
    uint64_t resident = kv_counter(kv, "resident_commits");
    for (uint64_t i = 0; i < ROUNDS; i++)
        run_round(kv, (struct keeper){kv_commit, kv_wait}, &cost);
    uint64_t commits = kv->step - first_step;
    logged = kv_counter(kv, "logged_bytes") - logged;
    resident = kv_counter(kv, "resident_commits") - resident;
    kv_close(kv);

    table_row(&cost.call, &baseline.call, "us", "%s, %s: the call", name, executor);
    table_row(&cost.latency, &baseline.latency, "us", "%s, %s: until sealed", name, executor);
    table_row(&cost.steady, &baseline.steady, "us", "%s, %s: each of many", name, executor);
    printf("    %s logged for each; %lu of %lu were resident\n",
           size_text(logged / max_u64(commits, 1)).text, resident, commits);
}

void bench_commit(void)
{
    static const struct {
        enum concordia_tracker tracker;
        const char *name;
    } trackers[] = {{CONCORDIA_TRACK_DECLARED, "declared"},
                    {CONCORDIA_TRACK_HASHED, "hashed"},
                    {CONCORDIA_TRACK_SHADOW, "shadow"},
                    {CONCORDIA_TRACK_IMMUTABLE, "immutable"}};
    gpu_open(embedded_bench_cu);
    struct kv kv;
    kv_allocate(&kv, scaled(512, 8));
    copy = gpu_pinned(kv.token_bytes);

    table_begin("a copy of as many bytes to pinned memory",
                "A commit after a kernel has written %s of a %s region",
                size_text(kv.token_bytes).text, size_text(kv.bytes).text);
    for (size_t i = 0; i < COUNT_OF(trackers); i++)
        for (size_t j = 0; j < EXECUTORS; j++)
            measure(&kv, executors[j], trackers[i].tracker, trackers[i].name);
}
