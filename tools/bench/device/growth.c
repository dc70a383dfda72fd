/* Whether a commit's cost follows what changed, or the region's size. */
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define TOKENS scaled(512, 2)

static double time_commits(struct kv *kv, enum concordia_tracker tracker)
{
    kv_start(kv, "auto", tracker);
    double us = kv_time_commits(kv);
    kv_close(kv);
    return us;
}

static void measure(struct kv *base, const struct tracker *tracker, unsigned growth)
{
    struct kv grown = kv_of_tokens(growth * TOKENS);
    uint64_t copies = tracker->id == CONCORDIA_TRACK_SHADOW ? 2 : 1;
    if (!has_device_room(kv_capacity(&grown, tracker->id), copies * grown.bytes, 0))
        return;
    kv_allocate(&grown);
    /* Only the declared tracker starts without logging the whole region. */
    struct rounds rounds = rounds_within(tracker->id == CONCORDIA_TRACK_DECLARED ? 5 : 1, 21, 4);
    struct samples cost = {0}, baseline = {0};
    while (rounds_go_on(&rounds)) {
        samples_add(&baseline, time_commits(base, tracker->id));
        samples_add(&cost, time_commits(&grown, tracker->id));
    }
    CU(cuMemFree(grown.memory));
    report(figure_of_pairs(&cost, &baseline), "growth.%s.%u", tracker->name, growth);
}

void bench_growth(void)
{
    kv_open_gpu_for_tracing();
    struct kv base = kv_of_tokens(TOKENS);
    kv_allocate(&base);
    for (size_t i = 0; i < COUNT_OF(trackers); i++)
        for (unsigned growth = 10; growth <= 100; growth *= 10)
            measure(&base, &trackers[i], growth);
}
