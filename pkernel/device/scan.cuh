/* The scanner: which granules of a region have changed. A warp takes one granule at a time. */
#pragma once

#include "pkernel/device/trace.cuh"

PORTABLE word add_words(word a, word b)
{
    uint64_t low = a.low + b.low;
    return {low, a.high + b.high + (low < a.low)};
}

/*
 * NH, the hash inside UMAC and VMAC, on 64-bit halves: the sum of (a + k)(b + l) modulo 2^128.
 * Whatever two granules hold, at most one random key in 2^64 gives them the same hash.
 */
PORTABLE word hash_term(word data, word key)
{
    uint64_t a = data.low + key.low, b = data.high + key.high;
    return {a * b, __umul64hi(a, b)};
}

PORTABLE word sum_over_warp(word sum)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        sum = add_words(sum, {__shfl_xor_sync(ALL_LANES, sum.low, distance),
                              __shfl_xor_sync(ALL_LANES, sum.high, distance)});
    return sum;
}

/* Both of these remember the granule as it is now, and tell lane 0 whether it had changed. */
template <typename Shape>
PORTABLE bool rehash(const Shape &shape, const plan *plan, const job *job, uint64_t unit,
                     uint32_t length)
{
    const ulonglong2 *key =
        (const ulonglong2 *)plan->hash_key; /* never changes, so L1 may keep it */
    uint64_t kept = job->scan.contents + unit * sizeof(word);
    /* Asked for now, the old hash arrives with the first tile instead of a round trip later. */
    word before = load_word(kept), sum = {0, 0};
#pragma unroll 1
    for (uint32_t done = 0; done < length; done += TILE_BYTES)
        read_tile(shape, view_of(plan, job), unit * shape.unit_bytes + done,
                  min(length - done, TILE_BYTES), [&](uint32_t at, word value) INLINED {
                      ulonglong2 pad = key[(done + at) / WORD_BYTES];
                      sum = add_words(sum, hash_term(value, {pad.x, pad.y}));
                  });
    sum = sum_over_warp(sum);
    bool changed = threadIdx.x % WARP == 0 && (before.low != sum.low || before.high != sum.high);
    if (changed)
        store_word(kept, sum);
    return changed;
}

template <typename Shape>
PORTABLE bool reshadow(const Shape &shape, const plan *plan, const job *job, uint64_t unit,
                       uint32_t length)
{
    bool changed = false;
#pragma unroll 1
    for (uint32_t done = 0; done < length; done += TILE_BYTES) {
        uint64_t offset = unit * shape.unit_bytes + done;
        read_tile(shape, view_of(plan, job), offset, min(length - done, TILE_BYTES),
                  [&](uint32_t at, word value) INLINED {
                      word before = load_word(job->scan.contents + offset + at);
                      if (value.low != before.low || value.high != before.high) {
                          store_word(job->scan.contents + offset + at, value);
                          changed = true;
                      }
                  });
    }
    return __any_sync(ALL_LANES, changed);
}

PORTABLE void note_unit(const plan *plan, const job *job, uint64_t unit, bool changed)
{
    uint64_t *found = (uint64_t *)job->scan.found + unit;
    if (job->kind == JOB_PRIME) {
        *found = 0;
    } else if (changed || job->kind == JOB_WHOLE ||
               (job->resend_after != NO_RESEND && load(found) > job->resend_after)) {
        *found = plan->ticket;
        atomicOr((uint32_t *)job->scan.bitmap + unit / 32, 1u << unit % 32);
        ((uint32_t *)job->scan.batches)[unit / BATCH_UNITS] = 1;
    }
}

template <typename Shape>
PORTABLE void scan_unit(const Shape &shape, const plan *plan, const job *job, uint64_t unit)
{
    uint32_t length = smaller(shape.unit_bytes, job->bytes - unit * shape.unit_bytes);
    bool changed = shape.scanner == SCANNER_SHADOW ? reshadow(shape, plan, job, unit, length)
                                                   : rehash(shape, plan, job, unit, length);
    if (threadIdx.x % WARP == 0)
        note_unit(plan, job, unit, changed);
}

#define ZONE_STRIPS 32

/* A strip is one unit for each lane. */
template <typename Shape>
PORTABLE void scan_strip(const Shape &shape, const plan *plan, const job *job, uint64_t strip)
{
    uint64_t offset = (strip * WARP + threadIdx.x % WARP) * shape.unit_bytes;
    bool marked = offset < job->bytes && is_marked(shape, plan, job, offset,
                                                   smaller(shape.unit_bytes, job->bytes - offset));
#pragma unroll 1
    for (uint32_t lanes = __ballot_sync(ALL_LANES, marked); lanes; lanes &= lanes - 1)
        scan_unit(shape, plan, job, strip * WARP + __ffs(lanes) - 1);
}

/*
 * Each lane asks about a strip. Neighbouring strips change together, so go to different warps.
 * Where rows are shorter than strips, a block first asks about a zone of them as a whole.
 */
template <typename Shape>
PORTABLE void scan_marked(const Shape &shape, const plan *plan, const job *job, uint32_t warp)
{
    uint64_t strip_bytes = WARP * shape.unit_bytes, warps = all_threads() / WARP, step = 1;
    uint64_t zone_bytes = all_threads() * strip_bytes, start = 0;
    bool scattered = shape.row_bytes < strip_bytes;
    if (scattered) {
        zone_bytes = ZONE_STRIPS * strip_bytes;
        start = blockIdx.x * zone_bytes;
        step = gridDim.x;
        warp = threadIdx.x / WARP;
        warps = EXECUTOR_THREADS / WARP;
    }
    for (; start < job->bytes; start += step * zone_bytes) {
        uint64_t end = smaller(start + zone_bytes, job->bytes);
        if (scattered && !entries_may_be_marked(shape, plan, job, start, end - start))
            continue;
        uint64_t offset = start + (warp + threadIdx.x % WARP * warps) * strip_bytes;
        bool suspect = offset < end &&
                       may_be_marked(shape, plan, job, offset, smaller(strip_bytes, end - offset));
#pragma unroll 1
        for (uint32_t lanes = __ballot_sync(ALL_LANES, suspect); lanes; lanes &= lanes - 1)
            scan_strip(shape, plan, job, start / strip_bytes + warp + (__ffs(lanes) - 1) * warps);
    }
}

template <typename Shape>
PORTABLE void scan_job(const Shape &shape, const plan *plan, const job *job, uint32_t warp)
{
    if (shape.scanner == SCANNER_TRACE && job->kind == JOB_TRACED)
        scan_marked(shape, plan, job, warp);
    else if (shape.scanner != SCANNER_NONE)
        for (uint64_t unit = warp; unit * shape.unit_bytes < job->bytes;
             unit += all_threads() / WARP)
            scan_unit(shape, plan, job, unit);
}
