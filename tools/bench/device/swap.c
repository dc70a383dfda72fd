/* How long a stream of tasks stands still while their operator is compiled anew and swapped in. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

extern const char embedded_stamp_cu[];

#define SWAPS scaled(5, 1)

struct gaps {
    double longest_ms, mean_ms, handover_ms;
};

static concordia_executor *executor;
static uint32_t slot;
static struct word stamped;
static unsigned definitions, newest_version;
static _Atomic bool is_defining;
static double define_ms;

/* The comment is never the same, so that NVRTC compiles each time. */
static void *define_next(void *new_slot)
{
    char source[1024];
    snprintf(source, sizeof source, "// %u\n#define VERSION %u\n%s", ++definitions,
             ++newest_version, embedded_stamp_cu);
    uint64_t start = clock_now();
    must_succeed(concordia_operator_define(executor, "stamp", source, new_slot));
    define_ms = ms_since(start);
    is_defining = false;
    return NULL;
}

static uint32_t run_task(void)
{
    uint64_t task;
    must_succeed(
        concordia_task_submit(executor, slot, &stamped.device, sizeof stamped.device, &task));
    must_succeed(concordia_task_wait(executor, task, TASK_TIMEOUT_MS));
    return *stamped.host;
}

/* One task after another, for so long and then until one has followed any definition. */
static struct gaps stream_tasks(double least_ms)
{
    struct gaps gaps = {0};
    uint32_t version = *stamped.host;
    uint64_t start = clock_now(), last = start, count = 0;
    for (bool is_last = false; !is_last; count++) {
        is_last = !is_defining && ms_since(start) >= least_ms;
        uint32_t ran = run_task();
        double gap = ms_since(last);
        last = clock_now();
        gaps.longest_ms = gap > gaps.longest_ms ? gap : gaps.longest_ms;
        if (ran != version && gaps.handover_ms > 0)
            give_up("the old code ran after the new");
        if (ran != version)
            gaps.handover_ms = gap;
        version = ran;
    }
    if (version != newest_version)
        give_up("the old code ran after it had been replaced");
    gaps.mean_ms = ms_since(start) / (double)count;
    return gaps;
}

static struct gaps stream_through_swap(void)
{
    pthread_t definer;
    uint32_t same_slot;
    is_defining = true;
    if ((errno = pthread_create(&definer, NULL, define_next, &same_slot)))
        give_up("cannot start a thread: %m");
    struct gaps gaps = stream_tasks(0);
    pthread_join(definer, NULL);
    return gaps;
}

static void start_executor(void)
{
    newest_version = 0;
    must_succeed(concordia_executor_open(&executor));
    define_next(&slot);
    run_task();
}

/* softgpu runs `cc` for each new image, which no driver does, so these images come beforehand. */
static void fill_cache_of_softgpu(void)
{
    start_executor();
    for (uint64_t i = 0; i < SWAPS; i++) {
        define_next(&slot);
        run_task();
    }
    concordia_executor_close(executor);
}

void bench_swap(void)
{
    gpu_open(embedded_bench_cu);
    stamped = gpu_words(1);
    char cache[4096]; /* an empty one, that goes with the store */
    snprintf(cache, sizeof cache, "%s.cache", store_path());
    setenv("CONCORDIA_CACHE", cache, 1);
    setenv("CONCORDIA_EXECUTOR", "resident", 1);
    if (scaled(gpu.is_softgpu, false))
        fill_cache_of_softgpu();
    start_executor();

    struct samples longest = {0}, handover = {0}, compile = {0}, usual_longest = {0}, usual = {0};
    for (uint64_t i = 0; i < SWAPS; i++) {
        struct gaps swapping = stream_through_swap(), undisturbed = stream_tasks(define_ms);
        samples_add(&longest, swapping.longest_ms);
        samples_add(&handover, swapping.handover_ms);
        samples_add(&compile, define_ms);
        samples_add(&usual_longest, undisturbed.longest_ms);
        samples_add(&usual, undisturbed.mean_ms);
    }
    concordia_executor_close(executor);
    report(figure_of_pairs(&longest, &usual_longest), "swap.longest_gap");
    report(figure_of_pairs(&handover, &usual), "swap.handover");
    report(figure_of(&compile, NULL), "swap.compile");
}
