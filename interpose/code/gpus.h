/* The kinds of GPU that loaded code may run on, and how registers limit their occupancy. */
#ifndef INTERPOSE_CODE_GPUS_H
#define INTERPOSE_CODE_GPUS_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

#define GPUS_MAX 8

struct gpu {
    CUdevice device;
    unsigned capability;       /* as in 90 */
    unsigned registers, warps; /* of a multiprocessor */
};

struct gpus {
    struct gpu at[GPUS_MAX];
    size_t count;
};

/* The current context's device, if there is one; and for a library, one of each other kind. */
int gpus_find(bool for_library, struct gpus *gpus);

/* How many warps fit on a multiprocessor, as far as each thread's registers decide. */
unsigned gpu_warps(const struct gpu *gpu, unsigned registers);

/* The most registers that leave as many warps as `registers` do. */
unsigned gpu_register_limit(const struct gpu *gpu, unsigned registers);

#endif
