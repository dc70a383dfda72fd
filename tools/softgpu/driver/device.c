/* What the devices, which are all alike, say about themselves. */
#include <stdio.h>
#include <unistd.h>

#include "tools/softgpu/driver/entry.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/machine/settings.h"

/* Any other is 0. */
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = COMPUTE_CAPABILITY / 10,
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = COMPUTE_CAPABILITY % 10,
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = MULTIPROCESSORS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = BLOCKS_PER_MULTIPROCESSOR,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] =
        BLOCKS_PER_MULTIPROCESSOR * BLOCK_THREADS_MAX,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = WARP_LANES,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = BLOCK_THREADS_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = BLOCK_THREADS_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = BLOCK_THREADS_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = BLOCK_DEPTH_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = GRID_WIDTH_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = GRID_HEIGHT_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = GRID_HEIGHT_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = SHARED_BYTES_DEFAULT,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = SHARED_BYTES_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = SHARED_BYTES_MAX + 1024,
    [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 64 << 10,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = BLOCK_REGISTERS,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = BLOCK_REGISTERS,
    [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1000000, /* kHz: %clock counts nanoseconds */
    [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 1,
    [CU_DEVICE_ATTRIBUTE_GPU_OVERLAP] = 1,
    [CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS] = 1,
    [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR] = 1,
};

bool device_exists(CUdevice ordinal)
{
    return (unsigned)ordinal < machine.devices;
}

/* Device memory is the host's, which needs some for itself. */
size_t device_memory_total(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
}

ENTRY(INITIALIZED, cuDeviceGetCount, , 2000, (int *count), (count))
{
    return GIVE(count, (int)machine.devices);
}

ENTRY(INITIALIZED, cuDeviceGet, , 2000, (CUdevice * handle, int ordinal), (handle, ordinal))
{
    return !device_exists(ordinal) ? CUDA_ERROR_INVALID_DEVICE : GIVE(handle, ordinal);
}

ENTRY(INITIALIZED, cuDeviceGetName, , 2000, (char *name, int size, CUdevice ordinal),
      (name, size, ordinal))
{
    if (!device_exists(ordinal) || !name || size <= 0)
        return !device_exists(ordinal) ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    snprintf(name, (size_t)size, "softgpu");
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuDeviceTotalMem, _v2, 3020, (size_t * bytes, CUdevice ordinal),
      (bytes, ordinal))
{
    return !device_exists(ordinal) ? CUDA_ERROR_INVALID_DEVICE : GIVE(bytes, device_memory_total());
}

ENTRY(INITIALIZED, cuDeviceGetAttribute, , 2000,
      (int *value, CUdevice_attribute attribute, CUdevice ordinal), (value, attribute, ordinal))
{
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    return !device_exists(ordinal) ? CUDA_ERROR_INVALID_DEVICE : GIVE(value, attributes[attribute]);
}

ENTRY(INITIALIZED, cuDeviceComputeCapability, , 2000, (int *major, int *minor, CUdevice ordinal),
      (major, minor, ordinal))
{
    CUresult result =
        do_cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal);

    return result ? result : GIVE(minor, COMPUTE_CAPABILITY % 10);
}

ENTRY(INITIALIZED, cuDeviceCanAccessPeer, , 4000, (int *can, CUdevice ordinal, CUdevice peer),
      (can, ordinal, peer))
{
    return device_exists(ordinal) && device_exists(peer) ? GIVE(can, ordinal != peer)
                                                         : CUDA_ERROR_INVALID_DEVICE;
}
