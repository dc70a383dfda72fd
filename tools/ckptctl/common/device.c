#include "tools/ckptctl/common/device.h"

#include <dlfcn.h>
#include <string.h>

#include "base/driver.h"
#include "base/error.h"
#include "tools/ckptctl/common/environment.h"

/* Once it is loaded, a request for libcuda.so.1 finds it by its soname. */
static int load_softgpu(void)
{
    char path[PATH_MAX];
    int status = environment_find_library(PART_SOFTGPU, path);
    if (!status && !dlopen(path, RTLD_NOW | RTLD_LOCAL))
        status = fail(CONCORDIA_UNSUPPORTED, "cannot load softgpu: %s", dlerror());
    return status;
}

int device_start_driver(bool softgpu, int *count)
{
    int status = softgpu ? load_softgpu() : CONCORDIA_OK;
    if (!status)
        status = driver_load();
    if (!status)
        status = driver_check(cu.Init(0), "start the CUDA driver");
    if (!status)
        status = driver_check(cu.DeviceGetCount(count), "count the GPUs");
    if (!status && *count < 1)
        status = fail(CONCORDIA_DEVICE, "the CUDA driver sees no GPU");
    return status;
}

int device_describe(int ordinal, struct device_info *device)
{
    CUdevice handle;
    *device = (struct device_info){0};
    CUresult result = cu.DeviceGet(&handle, ordinal);
    if (!result)
        result = cu.DeviceGetName(device->name, sizeof device->name - 1, handle);
    if (!result)
        result = cu.DeviceGetAttribute(&device->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                       handle);
    if (!result)
        result = cu.DeviceGetAttribute(&device->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                       handle);
    device->emulated = strcasestr(device->name, "softgpu") != NULL;
    return driver_check(result, "describe the GPU");
}
