/* Runs the threads of one block at a time on the calling host thread. */
#ifndef SOFTGPU_MACHINE_BLOCK_H
#define SOFTGPU_MACHINE_BLOCK_H

#include "tools/softgpu/machine/grid.h"

struct runner;

/*
 * This host thread's runner, made ready for a launch; NULL if the device failed for want of
 * memory. It calls `on_rest` before it sleeps because none of a block's threads can go on.
 */
struct runner *runner_prepare(const struct launch *launch, void (*on_rest)(void *), void *argument);

/* False if the block did not finish because the device has failed. */
bool runner_run_block(struct runner *runner, u64 index);

#endif
