/* What one resident block does to kernels that want every SM. */
#include <stdio.h>

#include "base/util.h"
#include "tools/bench/rig/gemm.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"
#include "tools/gpu-kit/probes/spinner.h"
#include "tools/gpu-kit/probes/table.h"

#define WAVE (2 * NS_PER_MS)
#define GEMM_ROUNDS scaled(5, 1)
#define GEMM_SPIN (2 * NS_PER_S)

/* What the next trial launches. */
static CUfunction kernel;
static struct shape shape;
static unsigned cluster_blocks;
static CUdeviceptr arrived;

/* Gives each block of the kernel all the shared memory of an SM, as Hopper's GEMMs take. */
static CUresult take_whole_sm(const char *name)
{
    int bytes = gpu_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    kernel = gpu_kernel(name);
    shape = (struct shape){gpu.sm_count, 128, (unsigned)bytes};
    return CU_IF_PRESENT(cuFuncSetAttribute, kernel,
                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
}

static CUresult launch_wave(void)
{
    return gpu_launch(kernel, gpu.stream, shape, ARGUMENTS(WAVE));
}

static CUresult prepare_small_wave(void)
{
    kernel = gpu_kernel("occupy");
    shape = (struct shape){gpu.sm_count, 128, 0};
    return launch_wave();
}

static CUresult prepare_whole_wave(void)
{
    CUresult result = take_whole_sm("occupy");
    return THEN(result, launch_wave());
}

/* With `clusters`, only asks how many fit on the device at once. */
static CUresult use_clusters(int *clusters)
{
    CUlaunchAttribute size = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                              .value.clusterDim = {cluster_blocks, 1, 1}};
    CUlaunchConfig config = {shape.blocks, 1,     1, shape.threads, 1, 1, shape.shared_bytes,
                             gpu.stream,   &size, 1};
    if (clusters)
        return CU_IF_PRESENT(cuOccupancyMaxActiveClusters, clusters, kernel, &config);
    uint64_t *arguments = ARGUMENTS(WAVE);
    struct parameters parameters = gpu_parameters(arguments);
    return CU_IF_PRESENT(cuLaunchKernelEx, &config, kernel, parameters.pointers, NULL);
}

static CUresult launch_clusters(void)
{
    return use_clusters(NULL);
}

static CUresult prepare_clusters(unsigned blocks)
{
    int clusters = 0;
    CUresult result = take_whole_sm("occupy");
    shape.blocks = cluster_blocks = blocks;
    THEN(result, use_clusters(&clusters));
    shape.blocks *= (unsigned)clusters;
    return THEN(result, launch_clusters());
}

static CUresult prepare_pairs(void)
{
    return prepare_clusters(2);
}

static CUresult prepare_eights(void)
{
    return prepare_clusters(8);
}

static CUresult launch_cooperative(void)
{
    uint64_t *arguments = ARGUMENTS(arrived, 2 * TRIAL_SPIN);
    struct parameters parameters = gpu_parameters(arguments);
    CU(cuMemsetD8Async(arrived, 0, sizeof(uint32_t), gpu.stream));
    return CU_IF_PRESENT(cuLaunchCooperativeKernel, kernel, shape.blocks, 1, 1, shape.threads, 1, 1,
                         shape.shared_bytes, gpu.stream, parameters.pointers);
}

static CUresult prepare_small_meeting(void)
{
    kernel = gpu_kernel("meet");
    shape = (struct shape){gpu.sm_count, 128, 0};
    return launch_cooperative();
}

static CUresult prepare_full_meeting(void)
{
    int blocks = 0;
    kernel = gpu_kernel("meet");
    CUresult result =
        CU_IF_PRESENT(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel, 256, 0);
    shape = (struct shape){gpu.sm_count * (unsigned)blocks, 256, 0};
    return THEN(result, launch_cooperative());
}

static CUresult prepare_whole_meeting(void)
{
    CUresult result = take_whole_sm("meet");
    return THEN(result, launch_cooperative());
}

static void time_gemm(const struct gemm *gemm)
{
    static const struct shape spinners[] = {{1, 32, 0}, {1, 256, 0}, {1, 1024, 32 * KIB}};
    struct samples alone = {0}, beside[COUNT_OF(spinners)] = {0};
    bool stayed = true;
    for (uint64_t round = 0; round < GEMM_ROUNDS; round++) {
        samples_add(&alone, gemm_time(gemm, NULL, NULL));
        for (size_t i = 0; i < COUNT_OF(spinners); i++) {
            spinner_start(spinners[i].threads, spinners[i].shared_bytes, GEMM_SPIN);
            samples_add(&beside[i], gemm_time(gemm, NULL, NULL));
            stayed &= spinner_stop();
        }
    }
    table_begin("the GEMM alone", "A bfloat16 GEMM of %d x %d x %d", gemm->m, gemm->n, gemm->k);
    for (size_t i = 0; i < COUNT_OF(spinners); i++)
        table_row(&beside[i], &alone, "us", "beside %u threads, %lu KiB shared",
                  spinners[i].threads, spinners[i].shared_bytes / KIB);
    if (!stayed)
        printf("  At least once it WAITED until the spinner had reached its limit.\n");
}

void probe_neighbours(void)
{
    static const struct trial trials[] = {
        {"2 ms, a small block for each SM", prepare_small_wave, launch_wave},
        {"2 ms, a block that fills each SM", prepare_whole_wave, launch_wave},
        {"2 ms, as many clusters of 2 such blocks as fit", prepare_pairs, launch_clusters},
        {"2 ms, as many clusters of 8 as fit", prepare_eights, launch_clusters},
        {"cooperative, a small block for each SM", prepare_small_meeting, launch_cooperative},
        {"cooperative, a block that fills each SM", prepare_whole_meeting, launch_cooperative},
        {"cooperative, as many small blocks as fit", prepare_full_meeting, launch_cooperative},
    };
    gpu_open(embedded_probes_cu);
    arrived = gpu_memory(sizeof(uint64_t));
    trials_begin();
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_run(&trials[i]);

    struct gemm gemms[GEMM_SHAPES];
    if (gemm_open(gemms))
        for (size_t i = 0; i < GEMM_SHAPES; i++)
            time_gemm(&gemms[i]);
}
