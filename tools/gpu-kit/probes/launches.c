/* Does the preload library see every launch, cuBLAS's too? CUPTI knows how many kernels ran. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "tools/bench/rig/gemm.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/counting_runtime.h"
#include "tools/gpu-kit/probes/probes.h"

#define LAUNCHES 10

/* From cupti_activity.h, which a machine that builds this need not have. */
#define CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL 10
#define CUPTI_ACTIVITY_FLAG_FLUSH_FORCED 1

typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_return(CUcontext, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

static struct {
    int (*register_callbacks)(buffer_request *, buffer_return *);
    int (*enable)(int kind);
    int (*flush_all)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, const int **record_kind);
    bool counting;
    _Atomic uint64_t kernels;
} cupti;

static __typeof__(counted_calls) *calls_seen;
static bool missed_any;

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(MIB);
    *size = *buffer ? MIB : 0;
    *most_records = 0;
}

static void count_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t used)
{
    (void)context, (void)stream, (void)size;
    for (const int *kind = NULL; cupti.next_record(buffer, used, &kind) == 0;)
        cupti.kernels += *kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    free(buffer);
}

static void start_cupti(void)
{
    void *library = toolkit_library("libcupti");
    if (!library) {
        skip("no CUPTI: %s", dlerror());
        return;
    }
    cupti.register_callbacks = dlsym(library, "cuptiActivityRegisterCallbacks");
    cupti.enable = dlsym(library, "cuptiActivityEnable");
    cupti.flush_all = dlsym(library, "cuptiActivityFlushAll");
    cupti.next_record = dlsym(library, "cuptiActivityGetNextRecord");
    if (!cupti.register_callbacks || !cupti.enable || !cupti.flush_all || !cupti.next_record)
        give_up("CUPTI lacks a function: %s", dlerror());
    int status = cupti.register_callbacks(lend_buffer, count_buffer);
    if (status == 0)
        status = cupti.enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cupti.counting = status == 0;
    if (status)
        skip("CUPTI does not start on this driver (status %d)", status);
}

/* Prints what happened since the last row, and returns the launches seen. */
static uint64_t print_row(const char *label)
{
    static uint64_t earlier_launches, earlier_loads;
    CU(cuCtxSynchronize());
    uint64_t launches = calls_seen("Launch") - earlier_launches;
    uint64_t loads = calls_seen("ModuleLoad") + calls_seen("LibraryLoad") - earlier_loads;
    earlier_launches += launches;
    earlier_loads += loads;

    char ran[24] = "-";
    if (cupti.counting) {
        cupti.flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        uint64_t kernels = atomic_exchange(&cupti.kernels, 0);
        snprintf(ran, sizeof ran, "%lu", kernels);
        missed_any |= kernels > launches;
    }
    printf("  %-44s %10lu %13lu %13s\n", label, loads, launches, ran);
    return launches;
}

static void launch_through(__typeof__(cuLaunchKernel) *launch, const char *label)
{
    CUfunction nothing = gpu_kernel("nothing");
    for (int i = 0; i < LAUNCHES; i++)
        CU(launch(nothing, 1, 1, 1, 1, 1, 1, 0, gpu.stream, NULL, NULL));
    if (print_row(label) != LAUNCHES)
        give_up("there were %d launches. Is this running under `ckptctl run`?", LAUNCHES);
}

static void launch_our_own(void)
{
    void *looked_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"), *resolved = NULL;
    CU(cuGetProcAddress("cuLaunchKernel", &resolved, 4000, CU_GET_PROC_ADDRESS_DEFAULT, NULL));
    if (!looked_up || !resolved)
        give_up("cannot look up cuLaunchKernel");
    launch_through(cuLaunchKernel, "our own, by the linked symbol");
    launch_through(looked_up, "our own, by dlsym");
    launch_through(resolved, "our own, by cuGetProcAddress");
}

void probe_launches(void)
{
    void *runtime = dlopen(program_operand(0), RTLD_NOW);
    calls_seen = runtime ? dlsym(runtime, "counted_calls") : NULL;
    if (!calls_seen)
        give_up("%s", dlerror());
    gpu_identify();
    start_cupti();
    gpu_open(embedded_probes_cu);

    printf("  %-44s %10s %13s %13s\n", "", "loads seen", "launches seen", "CUPTI counts");
    launch_our_own();
    struct gemm gemms[GEMM_SHAPES];
    if (gemm_open(gemms)) {
        print_row("starting cuBLAS, and its first GEMMs");
        for (const struct gemm *gemm = gemms; gemm < gemms + GEMM_SHAPES; gemm++) {
            char label[64];
            snprintf(label, sizeof label, "%u GEMMs of %d x %d x %d", gemm->batch, gemm->m, gemm->n,
                     gemm->k);
            gemm_time(gemm, NULL, NULL);
            print_row(label);
        }
    }
    if (missed_any)
        give_up("kernels ran that the preload library did not see launched");
}
