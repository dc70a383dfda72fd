/* What the example engine loses to a commit at every step, and to having its kernels rewritten. */
#include <stdio.h>

#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/engine.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define JOBS_MAX 4

struct outcome {
    struct samples step_ms, kernel_ms, rest_ms; /* one of each for each round */
    struct engine_run last;
};

/*
 * Adds rounds, each of which starts one job further on, so that none always follows the same. A
 * GPU's steps are steadier than a CPU's, and the GPU kit has little time.
 */
static void run_in_turn(const struct engine_job *jobs, size_t count, struct outcome *outcomes)
{
    struct rounds rounds = gpu.is_softgpu ? rounds_within(2, 30, 15) : rounds_within(1, 30, 5);
    while (rounds_go_on(&rounds)) {
        for (size_t turn = 0; turn < count; turn++) {
            size_t i = (turn + rounds.done) % count;
            outcomes[i].last = engine_run(jobs[i]);
            samples_add(&outcomes[i].step_ms, outcomes[i].last.step_ms);
            samples_add(&outcomes[i].kernel_ms, outcomes[i].last.kernel_ms);
            samples_add(&outcomes[i].rest_ms, outcomes[i].last.rest_ms);
        }
        for (size_t i = 1; i < count; i++)
            if (outcomes[i].last.output_digest != outcomes[0].last.output_digest)
                give_up("at batch %d, the engine gave other tokens than its baseline", jobs->batch);
    }
}

static void measure_decoding(int batch)
{
    const struct engine_job jobs[JOBS_MAX] = {{NULL, .batch = batch},
                                              {"auto", .batch = batch},
                                              {"resident", .batch = batch},
                                              {"inline", .batch = batch}};
    struct outcome outcomes[JOBS_MAX] = {0};
    run_in_turn(jobs, JOBS_MAX, outcomes);
    if (scaled(true, false))
        run_in_turn(jobs, 2, outcomes); /* more for the one that has a goal */
    for (size_t i = 1; i < JOBS_MAX; i++) {
        const struct engine_run *run = &outcomes[i].last;
        struct figure figure = figure_of_pairs(&outcomes[i].step_ms, &outcomes[0].step_ms);
        double step_us = 1000 * figure.baseline;
        char margin[48] = "";
        if (figure.samples >= 5) /* fewer have no quartiles to speak of */
            snprintf(margin, sizeof margin, ", give or take %.0f",
                     figure_margin(&figure) * figure.ratio * step_us);
        report_note(
            "%+.0f us a step%s; %+.0f outside its kernels; %lu of %lu commits resident; model: %s",
            (figure.ratio - 1) * step_us, margin,
            1000 * (samples_median(&outcomes[i].rest_ms) - samples_median(&outcomes[0].rest_ms)),
            run->counters[COUNTER_RESIDENT_COMMITS], run->steps, engine_random_model());
        report(figure, "decode.%s.%d", jobs[i].executor, batch);
    }
}

void bench_decode(void)
{
    gpu_identify();
    for (int batch = 1; batch <= 64 && engine_has_room(batch); batch *= 4)
        measure_decoding(batch);
}

/* Inline, so that nothing of ours runs while the kernels are timed. */
void bench_instrumented(void)
{
    gpu_identify();
    for (int batch = 1; batch <= 16 && engine_has_room(batch); batch *= 16) {
        const struct engine_job jobs[] = {{"inline", batch, .traced = true},
                                          {"inline", batch, .traced = true, .rewritten = true}};
        struct outcome outcomes[COUNT_OF(jobs)] = {0};
        run_in_turn(jobs, COUNT_OF(jobs), outcomes);
        report(figure_of_pairs(&outcomes[1].kernel_ms, &outcomes[0].kernel_ms), "instrumented.%d",
               batch);
    }
}
