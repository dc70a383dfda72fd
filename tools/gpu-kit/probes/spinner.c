#include "tools/gpu-kit/probes/spinner.h"

#include <stdio.h>

#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/table.h"

#define TRIAL_THREADS scaled(256, 32)

enum {
    SPINNING = 1,
    LEFT = 2
};

static CUfunction kernel;
static CUstream stream;
static struct word state, stop;

void spinner_start(unsigned threads, unsigned shared_bytes, uint64_t limit)
{
    if (!kernel) {
        kernel = gpu_kernel("spin");
        stream = gpu_stream();
        state = gpu_words(2);
        stop = word_at(state, 1);
    }
    *state.host = *stop.host = 0;
    CU(gpu_launch(kernel, stream, (struct shape){1, threads, shared_bytes},
                  ARGUMENTS(state.device, stop.device, limit)));
    word_await(state, SPINNING, stream);
}

bool spinner_stop(void)
{
    bool stayed = *state.host != LEFT;
    *stop.host = 1;
    CU(cuStreamSynchronize(stream));
    return stayed;
}

void trials_begin(void)
{
    printf("Beside a block of %lu threads that spins for %lu ms. Times are in ms, until the "
           "call's work is done.\n  %-52s %9s %9s\n",
           TRIAL_THREADS, TRIAL_SPIN / NS_PER_MS, "", "alone", "beside");
}

struct timing {
    double ms;
    bool spinner_stayed;
};

static CUresult time_call(const struct trial *trial, bool beside, struct timing *timing)
{
    CUresult result = trial->prepare ? trial->prepare() : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        return result;
    CU(cuCtxSynchronize());
    if (beside)
        spinner_start((unsigned)TRIAL_THREADS, 0, TRIAL_SPIN);
    uint64_t start = clock_now();
    result = trial->call();
    CU(cuStreamSynchronize(gpu.stream));
    timing->ms = ms_since(start);
    timing->spinner_stayed = beside && spinner_stop();
    return result;
}

enum verdict trial_run(const struct trial *trial)
{
    struct timing alone, beside;
    CUresult result = time_call(trial, false, &alone);
    if (result == CUDA_SUCCESS)
        result = time_call(trial, true, &beside);
    if (result != CUDA_SUCCESS) {
        skip("%s: %s", trial->name, gpu_result_name(result));
        return VERDICT_NONE;
    }

    /* Outlasting the spinner shows a wait only in a call that is otherwise much quicker. */
    bool quick = alone.ms < (double)TRIAL_SPIN / (double)NS_PER_MS / 2;
    enum verdict verdict = beside.spinner_stayed ? VERDICT_RUNS
                           : quick               ? VERDICT_WAITS
                                                 : VERDICT_NONE;
    static const char *const words[] = {"too slow to tell", "runs", "WAITS"};
    printf("  %-52s %9.3f %9.3f  %s\n", trial->name, alone.ms, beside.ms, words[verdict]);
    return verdict;
}
