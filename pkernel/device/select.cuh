/*
 * Selection: one block turns each job's bitmap or index array into a list of units, in order, and
 * lays out the payload. So the same changes give the same payload on any grid.
 */
#pragma once

#include "pkernel/device/trace.cuh"

/* The sum of `count` over the threads before this one; `total` grows by the sum over all. */
PORTABLE uint32_t count_before_me(plan *plan, uint32_t count, uint32_t &total)
{
    static_assert(sizeof plan->warp_sums == EXECUTOR_THREADS / WARP * sizeof(uint32_t), "one each");
    uint32_t *warp_sums = plan->warp_sums;
    uint32_t lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, through_me = count;
    for (int distance = 1; distance < WARP; distance *= 2) {
        uint32_t earlier = __shfl_up_sync(ALL_LANES, through_me, distance);
        through_me += lane >= distance ? earlier : 0;
    }
    if (lane == WARP - 1)
        warp_sums[warp] = through_me;
    __syncthreads();
    uint32_t before = total + through_me - count;
    for (int i = 0; i < EXECUTOR_THREADS / WARP; i++) {
        before += i < warp ? warp_sums[i] : 0;
        total += warp_sums[i];
    }
    __syncthreads();
    return before;
}

PORTABLE uint32_t *unit_list(const plan *plan, const job *job)
{
    return (uint32_t *)(job->kind == JOB_INDEX ? (uint64_t)plan + plan->scratch + job->index_list
                                               : job->scan.list);
}

/* Takes up to 32 units from a job's `item`th bitmap word or index element: `first` + each bit. */
PORTABLE uint32_t take_units(plan *plan, const job *job, uint32_t item, uint64_t unit_count,
                             uint32_t &first)
{
    if (job->kind != JOB_INDEX) {
        uint32_t *word = (uint32_t *)job->scan.bitmap + item, bits = load(word);
        if (bits)
            *word = 0;
        first = item * 32;
        return bits;
    }
    int64_t unit = job->index_width == 8 ? (int64_t)load((const uint64_t *)job->index + item)
                                         : (int32_t)load((const uint32_t *)job->index + item);
    if (unit >= (int64_t)unit_count)
        plan->outcome = OUTCOME_BAD_INDEX;
    first = unit;
    return unit >= 0 && unit < (int64_t)unit_count;
}

static_assert(BATCH_UNITS == EXECUTOR_THREADS * 32, "a bitmap word for each thread");

/* Lists the units of EXECUTOR_THREADS items, after the `total` that are listed already. */
PORTABLE void list_batch(plan *plan, const job *job, uint32_t batch, uint32_t items,
                         uint64_t unit_count, uint32_t &total)
{
    uint32_t item = batch * EXECUTOR_THREADS + threadIdx.x, first = 0;
    uint32_t bits = item < items ? take_units(plan, job, item, unit_count, first) : 0;
    uint32_t *out = unit_list(plan, job) + count_before_me(plan, __popc(bits), total);
    for (; bits; bits &= bits - 1)
        *out++ = first + __ffs(bits) - 1;
    /* Every warp has read this flag by now, since counting took a barrier. */
    if (job->kind != JOB_INDEX && threadIdx.x == 0)
        ((uint32_t *)job->scan.batches)[batch] = 0;
}

/* Skips the batches in which a scan found nothing, so that the cost follows what changed. */
PORTABLE uint32_t list_units(plan *plan, const job *job)
{
    uint64_t unit_count = (job->bytes + job->shape.unit_bytes - 1) / job->shape.unit_bytes;
    uint32_t items = job->kind == JOB_INDEX ? job->index_count : (unit_count + 31) / 32, total = 0;
    uint32_t batches = (items + EXECUTOR_THREADS - 1) / EXECUTOR_THREADS;
    for (uint32_t first = 0; first < batches; first += WARP) {
        uint32_t mine = first + threadIdx.x % WARP;
        bool wanted = mine < batches &&
                      (job->kind == JOB_INDEX || load((const uint32_t *)job->scan.batches + mine));
        for (uint32_t lanes = __ballot_sync(ALL_LANES, wanted); lanes; lanes &= lanes - 1)
            list_batch(plan, job, first + __ffs(lanes) - 1, items, unit_count, total);
    }
    return total;
}

PORTABLE uint64_t tiles_per_unit(const shape &shape)
{
    return (shape.unit_bytes + TILE_BYTES - 1) / TILE_BYTES;
}

PORTABLE void place_lists(plan *plan)
{
    uint64_t end = plan->payload_bytes;
    for (job *job = plan_jobs(plan); job < plan_jobs(plan) + plan->job_count; job++)
        if (job->kind != JOB_RUNS) {
            job->list_position = end;
            end += whole_words(job->units * sizeof(uint32_t));
        }
    if (end > plan->capacity && plan->outcome == OUTCOME_STAGED)
        plan->outcome = OUTCOME_NO_ROOM;
    plan->total_bytes = end;
}

/*
 * One thread. Puts what selection found into the host's copy of the plan. This comes last, so that
 * the fence which opens a gate has no write to the host to wait for.
 */
PORTABLE void report_selection(const plan *plan, struct plan *report)
{
    for (uint32_t i = 0; i < plan->job_count; i++) {
        const job *job = plan_jobs(plan) + i;
        if (job->kind == JOB_RUNS)
            continue;
        plan_jobs(report)[i].units = job->units;
        plan_jobs(report)[i].position = job->position;
        plan_jobs(report)[i].list_position = job->list_position;
        report->payload_bytes = plan->payload_bytes;
        report->total_bytes = plan->total_bytes;
        report->outcome = plan->outcome;
    }
}

PORTABLE void select_units(plan *plan)
{
    bool selected = false;
    for (job *job = plan_jobs(plan); job < plan_jobs(plan) + plan->job_count; job++) {
        if (job->kind == JOB_RUNS)
            continue;
        selected = true;
        uint32_t units = list_units(plan, job);
        if (threadIdx.x == 0) {
            uint32_t staged = job->kind == JOB_AUDIT ? 0 : units;
            job->units = units;
            job->tiles = staged * tiles_per_unit(job->shape);
            job->position = plan->payload_bytes;
            plan->payload_bytes += staged * whole_words(job->shape.unit_bytes);
        }
        if (plan->cards && job->shape.scanner == SCANNER_TRACE)
            clear_cards(plan, job);
    }
    if (!selected)
        return;
    if (threadIdx.x == 0)
        place_lists(plan);
    __syncthreads();
}
