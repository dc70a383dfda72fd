/* Asking the driver what it drives. The only part of ckptctl that opens CUDA, besides doctor. */
#ifndef CKPTCTL_DEVICE_H
#define CKPTCTL_DEVICE_H

#include <stdbool.h>

struct device_info {
    char name[128];
    bool emulated; /* by softgpu */
    int major, minor;
};

/* Loads and initialises the system's driver, or else softgpu. `count` is at least 1. */
int device_start_driver(bool softgpu, int *count);

int device_describe(int ordinal, struct device_info *device);

#endif
