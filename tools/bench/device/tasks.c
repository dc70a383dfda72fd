/* What it costs to hand the resident executor a task, against launching a kernel. */
#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define TRIPS scaled(300, 10)
#define BURSTS scaled(50, 3)
#define BURST 32

extern const char embedded_increment_cu[];

struct cost {
    struct samples submit, round_trip, in_burst;
};

static CUdeviceptr counter;
static uint64_t increments;
static CUfunction kernel;
static concordia_executor *executor;
static uint32_t slot;
static uint64_t last_task;

static void launch(void)
{
    CU(gpu_launch(kernel, gpu.stream, ONE_THREAD, ARGUMENTS(counter)));
    increments++;
}

static void wait_for_launches(void)
{
    CU(cuStreamSynchronize(gpu.stream));
}

static void submit(void)
{
    must_succeed(concordia_task_submit(executor, slot, &counter, sizeof counter, &last_task));
    increments++;
}

static void wait_for_tasks(void)
{
    must_succeed(concordia_task_wait(executor, last_task, TASK_TIMEOUT_MS));
}

/* Adds one round's medians. */
static void measure(void (*start_one)(void), void (*wait)(void), struct cost *cost)
{
    struct cost round = {0};
    start_one();
    wait();
    for (uint64_t i = 0; i < TRIPS; i++) {
        uint64_t start = clock_now();
        start_one();
        wait();
        samples_add(&round.round_trip, us_since(start));
    }
    for (uint64_t i = 0; i < BURSTS; i++) {
        uint64_t start = clock_now();
        for (int j = 0; j < BURST; j++)
            start_one();
        samples_add(&round.submit, 1000 * us_since(start) / BURST);
        wait();
        samples_add(&round.in_burst, us_since(start) / BURST);
    }
    samples_add(&cost->submit, samples_median(&round.submit));
    samples_add(&cost->round_trip, samples_median(&round.round_trip));
    samples_add(&cost->in_burst, samples_median(&round.in_burst));
}

void bench_tasks(void)
{
    gpu_open(embedded_bench_cu);
    kernel = gpu_kernel("increment");
    counter = gpu_memory(sizeof(uint64_t));
    uint64_t before, after;
    CU(cuMemcpyDtoH(&before, counter, sizeof before));

    struct cost launches = {0}, tasks = {0};
    setenv("CONCORDIA_EXECUTOR", "resident", 1);
    for (struct rounds rounds = rounds_within(5, 15, 3); rounds_go_on(&rounds);) {
        /* With no executor beside them, and no preload library in their way. */
        measure(launch, wait_for_launches, &launches);
        must_succeed(concordia_executor_open(&executor));
        must_succeed(
            concordia_operator_define(executor, "increment", embedded_increment_cu, &slot));
        measure(submit, wait_for_tasks, &tasks);
        concordia_executor_close(executor);
    }

    CU(cuMemcpyDtoH(&after, counter, sizeof after));
    if (after - before != increments)
        give_up("%lu tasks and launches counted to %lu", increments, after - before);

    report(figure_of_pairs(&tasks.submit, &launches.submit), "tasks.submit");
    report(figure_of_pairs(&tasks.round_trip, &launches.round_trip), "tasks.round_trip");
    report(figure_of_pairs(&tasks.in_burst, &launches.in_burst), "tasks.burst");
}
