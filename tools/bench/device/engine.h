/* One run of the example engine on random weights, from an empty store to its last token. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "store/inspect.h"
#include "tools/bench/figures/samples.h"

struct engine_job {
    const char *executor; /* NULL: no checkpoints, and no preload library */
    int batch;
    bool traced;    /* the engine's --traced */
    bool rewritten; /* otherwise the preload library leaves its kernels as they are */
};

#define ENGINES_MAX 4

struct engine {
    struct engine_job job;
    pid_t pid;
    int output, transcript, messages, figures;
    unsigned tokens; /* of its first request, that it has printed */
    char store[PATH_MAX];
};

/* What a job's runs add up to. There is a sample for each turn: the median of its steps. */
struct engine_outcome {
    struct samples step_ms, kernel_ms, rest_ms; /* a step, its own kernels, and all else in it */

    /* Of the last run. */
    uint64_t steps, output_digest;
    uint64_t counters[COUNTER_COUNT];
};

/* The size whose steps take tens of milliseconds on this device. Call gpu_identify first. */
const char *engine_random_model(void);

/* As has_room. */
bool engine_has_room(int batch);

/* Engines that live at the same time need numbers of their own, below ENGINES_MAX. */
void engine_start(struct engine *engine, struct engine_job job, unsigned number);

/* Lets it take a few steps, and stops it. False: it has ended. */
bool engine_take_turn(struct engine *engine);

/* Lets it run to its end. Gives up unless it did as the job says, and committed at every step. */
void engine_finish(struct engine *engine, struct engine_outcome *outcome);

#endif
