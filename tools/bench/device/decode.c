/* What the example engine loses to a commit at every step, and to having its kernels rewritten. */
#include <stdio.h>

#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/engine.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

/*
 * A shared CPU's speed drifts by a tenth within a second, so on softgpu the engines take turns of a
 * few steps. A GPU is steadier, and may have room for only one.
 */
static void run_round(const struct engine_job *jobs, size_t count, size_t first,
                      struct engine_outcome *outcomes)
{
    struct engine engines[ENGINES_MAX];
    for (size_t turn = 0; turn < count; turn++) {
        size_t i = (first + turn) % count;
        engine_start(&engines[i], jobs[i], i);
        if (gpu.is_softgpu)
            engine_take_turn(&engines[i]);
        else
            engine_finish(&engines[i], &outcomes[i]);
    }
    for (bool goes_on = gpu.is_softgpu; goes_on; first++) {
        goes_on = false;
        for (size_t turn = 0; turn < count; turn++)
            goes_on |= engine_take_turn(&engines[(first + turn) % count]);
    }
    for (size_t i = 0; i < count && gpu.is_softgpu; i++)
        engine_finish(&engines[i], &outcomes[i]);
}

/* Each round, and each lap of turns, starts one job further on, so that none is always first. */
static void run_in_turn(const struct engine_job *jobs, size_t count,
                        struct engine_outcome *outcomes)
{
    struct rounds rounds = rounds_within(1, 30, gpu.is_softgpu ? 90 : 5);
    while (rounds_go_on(&rounds)) {
        run_round(jobs, count, rounds.done, outcomes);
        for (size_t i = 1; i < count; i++)
            if (outcomes[i].output_digest != outcomes[0].output_digest)
                give_up("at batch %d, the engine gave other tokens than its baseline", jobs->batch);
    }
}

static void measure_decoding(int batch)
{
    const struct engine_job jobs[ENGINES_MAX] = {{NULL, .batch = batch},
                                                 {"auto", .batch = batch},
                                                 {"resident", .batch = batch},
                                                 {"inline", .batch = batch}};
    struct engine_outcome outcomes[ENGINES_MAX] = {0};
    run_in_turn(jobs, ENGINES_MAX, outcomes);
    for (size_t i = 1; i < ENGINES_MAX; i++) {
        const struct engine_outcome *run = &outcomes[i];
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
        struct engine_outcome outcomes[COUNT_OF(jobs)] = {0};
        run_in_turn(jobs, COUNT_OF(jobs), outcomes);
        report(figure_of_pairs(&outcomes[1].kernel_ms, &outcomes[0].kernel_ms), "instrumented.%d",
               batch);
    }
}
