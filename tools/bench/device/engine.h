/* One run of the example engine on random weights, from an empty store to its last token. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include <stdbool.h>
#include <stdint.h>

#include "store/inspect.h"

struct engine_job {
    const char *executor; /* NULL: no checkpoints, and no preload library */
    int batch;
    bool traced;    /* the engine's --traced */
    bool rewritten; /* otherwise the preload library leaves its kernels as they are */
};

struct engine_run {
    double step_ms, kernel_ms, rest_ms; /* medians: a step, its own kernels, and all else in it */
    uint64_t steps, output_digest;
    uint64_t counters[COUNTER_COUNT];
};

/* The size whose steps take tens of milliseconds on this device. Call gpu_identify first. */
const char *engine_random_model(void);

/* As has_room. */
bool engine_has_room(int batch);

/* Gives up unless the engine did as the job says, and committed at every step. */
struct engine_run engine_run(struct engine_job job);

#endif
