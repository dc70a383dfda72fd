#include "interpose/code/gpus.h"

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"

/* The same from compute capability 7.0 on; see CUDA's cuda_occupancy.h. */
#define WARP_THREADS 32
#define PARTITIONS 4    /* of a multiprocessor, each with its share of the registers */
#define REGISTER_STEP 8 /* a thread's are allocated in these */
#define THREAD_REGISTERS_MAX 255

static int add_device(struct gpus *gpus, CUdevice device)
{
    static const CUdevice_attribute asked[] = {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                               CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR,
                                               CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR};
    int answers[COUNT_OF(asked)];
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        int status =
            driver_check(cu.DeviceGetAttribute(&answers[i], asked[i], device), "examine a GPU");
        if (status)
            return status;
    }
    struct gpu gpu = {.device = device,
                      .capability = 10 * answers[0] + answers[1],
                      .registers = answers[2],
                      .warps = answers[3] / WARP_THREADS};
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->at[i].capability == gpu.capability)
            return CONCORDIA_OK;
    if (gpus->count == GPUS_MAX)
        return fail(CONCORDIA_UNSUPPORTED, "there are over %d kinds of GPU", GPUS_MAX);
    gpus->at[gpus->count++] = gpu;
    return CONCORDIA_OK;
}

int gpus_find(bool for_library, struct gpus *gpus)
{
    CUdevice device;
    int count = 0, status = CONCORDIA_OK;
    gpus->count = 0;
    if (cu.CtxGetDevice(&device) == CUDA_SUCCESS)
        status = add_device(gpus, device);
    if (!status && for_library)
        status = driver_check(cu.DeviceGetCount(&count), "count the GPUs");
    for (int i = 0; i < count && !status; i++) {
        status = driver_check(cu.DeviceGet(&device, i), "find a GPU");
        if (!status)
            status = add_device(gpus, device);
    }
    return status || gpus->count ? status : fail(CONCORDIA_DEVICE, "there is no GPU");
}

unsigned gpu_warps(const struct gpu *gpu, unsigned registers)
{
    uint64_t of_a_warp = round_up(max_u64(registers, 1), REGISTER_STEP) * WARP_THREADS;
    return min_u64(gpu->registers / PARTITIONS / of_a_warp * PARTITIONS, gpu->warps);
}

unsigned gpu_register_limit(const struct gpu *gpu, unsigned registers)
{
    unsigned warps = gpu_warps(gpu, registers), limit = THREAD_REGISTERS_MAX;
    while (gpu_warps(gpu, limit) < warps)
        limit--;
    return limit;
}
