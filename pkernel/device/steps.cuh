/* The steps of a plan, each over all its jobs, with the handlers built for each job's shape. */
#pragma once

#include "pkernel/device/move.cuh"
#include "pkernel/device/scan.cuh"

/* Inlining `handle` once for each shape is what turns that shape's divisions into constants. */
template <bool takes_any_shape = true, typename Handler>
PORTABLE void with_shape(const job *job, Handler handle)
{
    switch (job->handler) {
#define X(number, ...)                         \
    case number: {                             \
        constexpr shape known = {__VA_ARGS__}; \
        return handle(known);                  \
    }
        EACH_SHAPE(X)
#undef X
    default:
        if constexpr (takes_any_shape)
            handle((const any_shape &)job->shape);
    }
}

/*
 * Every later read of the plan then stays on the device. Several blocks may each fetch it, as they
 * store the same bytes, if none changes it before all have.
 */
PORTABLE void fetch_plan(const plan_call &call)
{
    for (uint32_t at = threadIdx.x * WORD_BYTES; at < call.plan_bytes;
         at += EXECUTOR_THREADS * WORD_BYTES)
        store_word(call.device_plan + at, load_host_word(call.host_plan + at));
    __syncthreads();
}

PORTABLE void scan_plan(const plan *plan)
{
    /* Each job starts at another warp, so that many small ones spread out. */
    uint32_t warp = my_thread() / WARP;
    for (const job *job = plan_jobs(plan); job < plan_jobs(plan) + plan->job_count; job++) {
        if (job->kind >= JOB_SCAN)
            with_shape<SCANS_ANY_SHAPE>(job, [&](const auto &shape)
                                                 INLINED { scan_job(shape, plan, job, warp); });
        warp = (warp ? warp : all_threads() / WARP) - 1;
    }
}

PORTABLE void stage_plan(const plan *plan, const sink &sink)
{
    if (plan->outcome != OUTCOME_STAGED)
        return;
    /* Each job starts at the warp where the last one stopped, so that many small ones spread out.
     */
    uint32_t warps = all_threads() / WARP, first_tile = my_thread() / WARP;
    for (const job *job = plan_jobs(plan); job < plan_jobs(plan) + plan->job_count; job++) {
        with_shape(job, [&](const auto &shape)
                            INLINED { stage_job(shape, plan, job, sink, first_tile); });
        first_tile = (first_tile + warps - (uint32_t)job->tiles % warps) % warps;
        if (job->kind != JOB_RUNS)
            put_bytes(sink, job->list_position, (uint64_t)unit_list(plan, job),
                      job->units * sizeof(uint32_t));
    }
}

PORTABLE void append_plan(const plan *plan)
{
    if (plan->outcome == OUTCOME_STAGED)
        put_bytes(log_sink(plan), 0, plan->staging, plan->total_bytes);
}

PORTABLE void apply_plan(const plan *plan)
{
    for (const job *job = plan_jobs(plan); job < plan_jobs(plan) + plan->job_count; job++)
        with_shape(job, [&](const auto &shape) INLINED { apply_job(shape, plan, job); });
}
