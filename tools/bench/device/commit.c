/* What a commit of one token costs with each tracker and executor. */
#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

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

static void measure(struct kv *kv, const char *executor, const struct tracker *tracker)
{
    struct cost cost = {0}, baseline = {0};
    kv_start(kv, executor, tracker->id);
    uint64_t first_step = kv->step, logged = kv_counter(kv, "logged_bytes");
    uint64_t resident = kv_counter(kv, "resident_commits");
    struct rounds rounds = rounds_within(1, 15, 2);
    while (rounds_go_on(&rounds))
        run_round(kv, (struct keeper){kv_commit, kv_wait}, &cost);
    uint64_t commits = kv->step - first_step;
    logged = kv_counter(kv, "logged_bytes") - logged;
    resident = kv_counter(kv, "resident_commits") - resident;
    kv_close(kv);
    for (uint64_t i = 0; i < rounds.done; i++)
        run_round(kv, (struct keeper){copy_token, wait_for_copy}, &baseline);

    report(figure_of(&cost.call, &baseline.call), "commit.%s.%s.call", tracker->name, executor);
    report(figure_of(&cost.latency, &baseline.latency), "commit.%s.%s.sealed", tracker->name,
           executor);
    report_note("%s logged for each; %lu of %lu were resident",
                size_text(logged / max_u64(commits, 1)).text, resident, commits);
    report(figure_of(&cost.steady, &baseline.steady), "commit.%s.%s.steady", tracker->name,
           executor);
}

void bench_commit(void)
{
    kv_open_gpu_for_tracing();
    struct kv kv = kv_of_tokens(scaled(512, 8));
    if (!has_device_room(kv_capacity(&kv, CONCORDIA_TRACK_SHADOW), 2 * kv.bytes, 0))
        return;
    kv_allocate(&kv);
    copy = gpu_pinned(kv.token_bytes);
    for (size_t i = 0; i < COUNT_OF(trackers); i++)
        for (size_t j = 0; j < EXECUTORS; j++)
            measure(&kv, executors[j], &trackers[i]);
}
