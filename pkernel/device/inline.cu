/* The inline executor: a plan's steps as finite grids in the program's own stream. */
#include "handlers.cuh"

#include "pkernel/device/steps.cuh"

/* True in the block that gets here last, which then sees what all have written. */
template <void fence()> PORTABLE bool is_last_block(const plan_call &call)
{
    uint32_t *done = (uint32_t *)call.blocks_done;
    bool is_last = false;
    __syncthreads();
    if (threadIdx.x == 0) {
        fence();
        is_last = atomicAdd(done, 1) == gridDim.x - 1;
    }
    if (is_last) {
        fence_for_device(); /* pairs with the other blocks' fences above */
        *done = 0;
    }
    return __syncthreads_or(is_last);
}

extern "C" __global__ void __launch_bounds__(EXECUTOR_THREADS,
                                             SCANS_ANY_SHAPE ? 1 : BLOCKS_PER_MULTIPROCESSOR)
    concordia_inline(plan_call call, uint32_t steps)
{
    plan *plan = (struct plan *)call.device_plan, *report = (struct plan *)call.host_plan;
    if (steps & STEP_FETCH) {
        fetch_plan(call);
        mark_host_ranges(plan);
    }
    if (steps & STEP_SCAN)
        scan_plan(plan);
    if (steps & STEP_SELECT && is_last_block<fence_for_device>(call))
        select_units(plan);
    if (steps & (STEP_STAGE | STEP_STAGE_ASIDE))
        stage_plan(plan, steps & STEP_STAGE ? log_sink(plan) : staging_sink(plan));
    if (steps & STEP_APPLY)
        apply_plan(plan);
    if (steps & STEP_FINISH && is_last_block<fence_for_host>(call) && threadIdx.x == 0) {
        report_selection(plan, report);
        release(&report->finished, 1);
    }
    if (steps & STEP_FAULT)
        __trap();
}
