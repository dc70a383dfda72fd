/* Whether a commit's cost follows what changed, or the region's size. */
#include <unistd.h>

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

/* Only this tracker starts without logging the whole region, so that both stores can be open. */
static void alternate_declared(struct kv *base, struct kv *grown, struct samples *baseline,
                               struct samples *cost)
{
    kv_start(base, "auto", CONCORDIA_TRACK_DECLARED);
    unlink(store_path());
    kv_start(grown, "auto", CONCORDIA_TRACK_DECLARED);
    for (struct rounds rounds = rounds_within(5, 400, 4); rounds_go_on(&rounds);) {
        samples_add(baseline, kv_time_commit(base));
        samples_add(cost, kv_time_commit(grown));
    }
    kv_time_commits(base); /* for their checks */
    kv_time_commits(grown);
    kv_close(base);
    kv_close(grown);
}

static void measure(struct kv *base, const struct tracker *tracker, unsigned growth)
{
    struct kv grown = kv_of_tokens(growth * TOKENS);
    uint64_t copies = tracker->id == CONCORDIA_TRACK_SHADOW ? 2 : 1;
    bool is_declared = tracker->id == CONCORDIA_TRACK_DECLARED;
    if (!has_device_room(kv_capacity(&grown, tracker->id) * (is_declared ? 2 : 1),
                         copies * grown.bytes, 0))
        return;
    kv_allocate(&grown);
    struct samples cost = {0}, baseline = {0};
    if (is_declared)
        alternate_declared(base, &grown, &baseline, &cost);
    for (struct rounds rounds = rounds_within(1, 21, 4); !is_declared && rounds_go_on(&rounds);) {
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
