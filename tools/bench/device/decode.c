/* What the example engine loses to a commit at every step, and to having its kernels rewritten. */
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/engine.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define JOBS_MAX 4

struct outcome {
    struct samples step_ms, kernel_ms; /* one of each for each round */
    struct engine_run last;
};

/* Each round starts one job further on, so that none always follows the same. */
static void run_in_turn(const struct engine_job *jobs, size_t count, double seconds,
                        struct outcome *outcomes)
{
    /* A GPU's steps are steadier than a CPU's, and the GPU kit has little time. */
    struct rounds rounds =
        gpu.is_softgpu ? rounds_within(3, 40, seconds) : rounds_within(2, 40, seconds / 2);
    while (rounds_go_on(&rounds)) {
        for (size_t turn = 0; turn < count; turn++) {
            size_t i = (turn + rounds.done) % count;
            outcomes[i].last = engine_run(jobs[i]);
            samples_add(&outcomes[i].step_ms, outcomes[i].last.step_ms);
            samples_add(&outcomes[i].kernel_ms, outcomes[i].last.kernel_ms);
        }
        for (size_t i = 1; i < count; i++)
            if (outcomes[i].last.output_digest != outcomes[0].last.output_digest)
                give_up("at batch %d, the engine gave other tokens than its baseline", jobs->batch);
    }
}

static void measure_decoding(int batch)
{
    const struct engine_job jobs[JOBS_MAX] = {{batch, .executor = NULL},
                                              {batch, .executor = "auto"},
                                              {batch, .executor = "resident"},
                                              {batch, .executor = "inline"}};
    struct outcome outcomes[JOBS_MAX] = {0};
    run_in_turn(jobs, JOBS_MAX, 25, outcomes);
    for (size_t i = 1; i < JOBS_MAX; i++) {
        const struct engine_run *run = &outcomes[i].last;
        struct figure figure = figure_of(&outcomes[i].step_ms, &outcomes[0].step_ms);
        report_note("%+.0f us a step; %lu of %lu commits resident; %zu rounds of the %s model",
                    1000 * (figure.ratio - 1) * figure.baseline,
                    run->counters[COUNTER_RESIDENT_COMMITS], run->steps, figure.samples,
                    engine_random_model());
        report(&outcomes[i].step_ms, &outcomes[0].step_ms, "decode.%s.%d", jobs[i].executor, batch);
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
        const struct engine_job jobs[] = {{batch, "inline", .traced = true},
                                          {batch, "inline", .traced = true, .rewritten = true}};
        struct outcome outcomes[COUNT_OF(jobs)] = {0};
        run_in_turn(jobs, COUNT_OF(jobs), 15, outcomes);
        report(&outcomes[1].kernel_ms, &outcomes[0].kernel_ms, "instrumented.%d", batch);
    }
}
