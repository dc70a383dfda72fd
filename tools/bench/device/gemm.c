/* What the executor costs its neighbour, when that is a cuBLAS GEMM that wants every SM. */
#include "tools/bench/rig/gemm.h"

#include <stdlib.h>

#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

/* The settings take turns, since a card's clock falls as it warms. */
#define ROUNDS scaled(3, 1)
#define BATCHES scaled(3, 1)

enum setting {
    ALONE,
    BESIDE_IDLE,
    RESIDENT_COMMITS,
    INLINE_COMMITS,
    SETTINGS
};

static struct gemm gemms[GEMM_SHAPES];
static struct samples times[SETTINGS][GEMM_SHAPES];

static void commit_token(void *kv)
{
    kv_write(kv);
    kv_commit(kv);
}

static void time_batches(enum setting setting, void (*after_each)(void *kv), struct kv *kv)
{
    for (size_t shape = 0; shape < GEMM_SHAPES; shape++)
        for (uint64_t i = 0; i < BATCHES; i++)
            samples_add(&times[setting][shape], gemm_time(&gemms[shape], after_each, kv));
}

/* The executor was there all along only if the next commit finds it without a launch. */
static bool time_beside_idle_executor(struct kv *kv)
{
    uint64_t launches = kv_counter(kv, "executor_launches");
    uint64_t resident = kv_counter(kv, "resident_commits");
    time_batches(BESIDE_IDLE, NULL, NULL);
    commit_token(kv);
    kv_wait(kv);
    return kv_counter(kv, "executor_launches") == launches &&
           kv_counter(kv, "resident_commits") == resident + 1;
}

void bench_gemm(void)
{
    gpu_open(embedded_bench_cu);
    struct kv kv = kv_of_tokens(scaled(512, 8));
    if (!has_device_room(kv_capacity(&kv, CONCORDIA_TRACK_DECLARED), kv.bytes, 0) ||
        !gemm_open(gemms))
        return;
    kv_allocate(&kv);
    setenv("CONCORDIA_IDLE_MS", "5000", 1);

    uint64_t stayed = 0, commits = 0, resident = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        time_batches(ALONE, NULL, NULL);

        kv_start(&kv, "resident", CONCORDIA_TRACK_DECLARED);
        stayed += time_beside_idle_executor(&kv);
        time_batches(RESIDENT_COMMITS, commit_token, &kv);
        kv_wait(&kv);
        commits += kv_counter(&kv, "commits");
        resident += kv_counter(&kv, "resident_commits");
        kv_close(&kv);

        kv_start(&kv, "inline", CONCORDIA_TRACK_DECLARED);
        time_batches(INLINE_COMMITS, commit_token, &kv);
        kv_close(&kv);
    }

    static const char *const shapes[GEMM_SHAPES] = {"square", "prefill", "decode"};
    for (size_t i = 0; i < GEMM_SHAPES; i++) {
        const struct samples *alone = &times[ALONE][i];
        report_note("it stayed throughout %lu of %lu rounds", stayed, ROUNDS);
        report(figure_of(&times[BESIDE_IDLE][i], alone), "gemm.%s.idle", shapes[i]);
        report_note("%lu of %lu were resident", resident, commits);
        report(figure_of(&times[RESIDENT_COMMITS][i], alone), "gemm.%s.resident", shapes[i]);
        report(figure_of(&times[INLINE_COMMITS][i], alone), "gemm.%s.inline", shapes[i]);
    }
}
