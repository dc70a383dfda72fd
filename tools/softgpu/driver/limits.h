/* The device's limits: Hopper's, except where the machine has its own. */
#ifndef SOFTGPU_DRIVER_LIMITS_H
#define SOFTGPU_DRIVER_LIMITS_H

#include <stddef.h>

#include "tools/softgpu/machine/grid.h"

#define COMPUTE_CAPABILITY 90
#define BLOCK_REGISTERS (64 << 10)
#define BLOCK_DEPTH_MAX 64
#define GRID_WIDTH_MAX 0x7fffffff
#define GRID_HEIGHT_MAX 65535 /* and depth */
#define SHARED_BYTES_DEFAULT (48 << 10)
#define SHARED_BYTES_MAX (227 << 10)
#define PARAMETER_BYTES_MAX 32764
#define PRIORITY_GREATEST (-5)

bool device_exists(CUdevice ordinal);
size_t device_memory_total(void);

#endif
