/* What the preload library adds to a launch, while a store is tracing. */
#include "base/clock.h"
#include "base/driver.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define ROUNDS scaled(1000, 3)
#define BATCH 128 /* well within what a driver can queue */

static const char empty_kernel[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";

static struct word latch;

/* Behind a wait, so that only the queueing is timed, and no running kernel disturbs it. */
static double time_batch(PFN_cuLaunchKernel_v4000 launch, CUfunction kernel, CUstream stream)
{
    CU(cuStreamWaitValue32(stream, latch.device, *latch.host + 1, CU_STREAM_WAIT_VALUE_GEQ));
    CU(launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    uint64_t start = clock_now();
    for (int i = 0; i < BATCH; i++)
        CU(launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    double each = (double)(clock_now() - start) / BATCH;
    ++*latch.host;
    CU(cuStreamSynchronize(stream));
    return each;
}

static void measure(CUfunction kernel, CUstream stream, const char *name)
{
    static struct samples hooked, direct, added;
    hooked.count = direct.count = added.count = 0;
    CU(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    for (uint64_t i = 0; i < ROUNDS; i++) {
        double with = time_batch(cuLaunchKernel, kernel, stream);
        double without = time_batch(cu.LaunchKernel, kernel, stream);
        samples_add(&hooked, with);
        samples_add(&direct, without);
        samples_add(&added, with - without);
    }
    report_note("%.0f ns added", samples_median(&added));
    report(figure_of_pairs(&hooked, &direct), "launch.%s", name);
}

void bench_launch(void)
{
    gpu_open(embedded_bench_cu);
    must(driver_load());
    latch = gpu_words(1);
    struct kv kv = kv_of_tokens(8);
    if (!has_room(kv_capacity(&kv, CONCORDIA_TRACK_TRACED), 0))
        return;
    kv_allocate(&kv);
    kv_start(&kv, "inline", CONCORDIA_TRACK_TRACED);

    CUmodule module;
    CUlibrary library;
    CUfunction function;
    CUkernel kernel;
    CU(cuModuleLoadData(&module, empty_kernel));
    CU(cuModuleGetFunction(&function, module, "empty"));
    CU(cuLibraryLoadData(&library, empty_kernel, NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&kernel, library, "empty"));
    kv_commit(&kv);
    kv_wait(&kv);
    if (kv_counter(&kv, "modules_rewritten") < 2)
        give_up("the kernels were not rewritten");

    measure(function, gpu.stream, "function");
    measure(function, NULL, "default_stream");
    measure((CUfunction)kernel, gpu.stream, "kernel");
    kv_close(&kv);
}
