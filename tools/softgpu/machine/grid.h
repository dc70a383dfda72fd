/* Runs a kernel's grid, its blocks spread over the processors. */
#ifndef SOFTGPU_MACHINE_GRID_H
#define SOFTGPU_MACHINE_GRID_H

#include "tools/softgpu/device/abi.h"
#include "tools/softgpu/machine/queues.h"

#define BLOCK_THREADS_MAX 1024
#define MULTIPROCESSORS 4
#define BLOCKS_PER_MULTIPROCESSOR 2

/* This many blocks of one grid can wait for each other. */
#define RESIDENT_BLOCKS (MULTIPROCESSORS * BLOCKS_PER_MULTIPROCESSOR)

/* It holds no pointer into a module, so that a graph may outlive one. */
struct launch {
    struct work work;
    kernel_entry *entry;
    bool pauses; /* other than rarely */
    char name[64];
    u64 globals;
    u32 grid[3], block[3];
    u32 shared_bytes, stack_bytes, parameter_bytes;
    _Alignas(16) u8 parameters[];
};

/* The `run` of a launch. */
void grid_run(const struct work *work);

#endif
