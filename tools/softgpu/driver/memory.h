/* Memory that the device can address: its own, and the host's once allocated or registered. */
#ifndef SOFTGPU_DRIVER_MEMORY_H
#define SOFTGPU_DRIVER_MEMORY_H

#include "tools/softgpu/driver/object.h"

#include <cuda.h>
#include <stdbool.h>

/* What owns the pages of a mapped address. */
struct allocation {
    struct object object;
    CUdeviceptr address;
    char *host;
    size_t bytes;
    enum {
        PLACE_DEVICE,
        PLACE_HOST,
        PLACE_MANAGED
    } place;
    CUdevice ordinal;
    struct allocation *next_pinned;
};

/* Device memory that is destroyed with `owner`. Returns its address, or 0. */
CUdeviceptr memory_allocate(void *owner, CUdevice ordinal, size_t bytes);

bool memory_can_be_freed(CUdeviceptr address);
CUresult memory_free(CUdeviceptr address);

/* Fresh memory, at `at` unless that is NULL. */
void *map_garbage(void *at, size_t bytes);

/* The device's address for a range of pinned host memory, or 0 if it is pageable. */
CUdeviceptr memory_pinned_address(const void *host, size_t bytes);

/* backing.c: whether Linux would let a driver pin this range for writing. */
bool can_be_pinned(const void *host, size_t bytes);

#endif
