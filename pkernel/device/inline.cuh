/* The inline executor: a plan's steps as finite grids in the program's own stream. */
#pragma once

#include "pkernel/device/steps.cuh"

/* The last block to get here tells the host. */
PORTABLE void finish_plan(plan *plan, struct plan *report)
{
    gather_writes();
    if (threadIdx.x == 0 && atomicAdd(&plan->blocks_finished, 1) == gridDim.x - 1) {
        __threadfence_system(); /* pairs with the other blocks' gather_writes */
        release(&report->finished, 1);
    }
}

extern "C" __global__ void __launch_bounds__(EXECUTOR_THREADS, 1)
    concordia_inline(plan_call call, uint32_t steps)
{
    plan *plan = (struct plan *)call.device_plan, *report = (struct plan *)call.host_plan;
    if (steps & STEP_FETCH) {
        fetch_plan(call);
        mark_host_ranges(plan);
    }
    if (steps & STEP_SCAN)
        scan_plan(plan);
    if (steps & STEP_SELECT)
        select_units(plan, report);
    if (steps & STEP_STAGE)
        stage_plan(plan, log_sink(plan));
    if (steps & STEP_APPLY)
        apply_plan(plan);
    if (steps & STEP_FINISH)
        finish_plan(plan, report);
    if (steps & STEP_FAULT)
        __trap();
}
