/* Memory that the device can address: its own, and the host's once allocated or registered. */
#ifndef SOFTGPU_DRIVER_MEMORY_H
#define SOFTGPU_DRIVER_MEMORY_H

#include "tools/softgpu/driver/object.h"

#include <cuda.h>
#include <stdbool.h>

/* Device memory that is destroyed with `owner`. Returns its address, or 0. */
CUdeviceptr memory_allocate(void *owner, size_t bytes);

/* The device's address for a range of pinned host memory, or 0 if it is pageable. */
CUdeviceptr memory_pinned_address(const void *host, size_t bytes);

/* backing.c: whether Linux would let a driver pin this range for writing. */
bool can_be_pinned(const void *host, size_t bytes);

#endif
