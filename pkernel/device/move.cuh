/* The stager and the applier: tiles between a view and the payload. A warp takes a tile at a time.
 */
#pragma once

#include "pkernel/device/select.cuh"

/* The payload's memory: the log's segments, or staging taken as one segment. */
struct sink {
    const uint64_t *segments;
    uint64_t skew;
    uint32_t shift;
};

PORTABLE sink log_sink(const plan *plan)
{
    return {(const uint64_t *)plan_data(plan, plan->segments), plan->skew, plan->segment_shift};
}

PORTABLE sink staging_sink(const plan *plan)
{
    return {&plan->staging, 0, ONE_SEGMENT};
}

PORTABLE void put_word(const sink &sink, uint64_t position, word value)
{
    uint64_t place = sink.skew + position;
    store_word(sink.segments[place >> sink.shift] + (place & ((1ull << sink.shift) - 1)), value);
}

/* Copies plain device memory into the payload. */
PORTABLE void put_bytes(const sink &sink, uint64_t position, uint64_t source, uint64_t bytes)
{
#pragma unroll 1
    for (uint64_t done = (uint64_t)my_thread() / WARP * TILE_BYTES; done < bytes;
         done += (uint64_t)all_threads() / WARP * TILE_BYTES)
        load_words(map_plain_tile(source + done, smaller(TILE_BYTES, bytes - done)),
                   [&](uint32_t at, word value)
                       INLINED { put_word(sink, position + done + at, value); });
}

struct tile {
    uint64_t offset, position;
    uint32_t length;
};

PORTABLE tile tile_of_runs(const plan *plan, const job *job, uint64_t number)
{
    const plan_run *run = (const plan_run *)plan_data(plan, job->runs);
    for (uint32_t count = job->run_count; count > 1; count -= count / 2)
        if (run[count / 2].first_tile <= number)
            run += count / 2;
    uint64_t done = (number - run->first_tile) * TILE_BYTES;
    return {run->offset + done, run->position + done,
            (uint32_t)smaller(TILE_BYTES, run->length - done)};
}

PORTABLE tile tile_of_units(const shape &shape, const plan *plan, const job *job, uint64_t number)
{
    uint64_t listed = number / tiles_per_unit(shape),
             done = number % tiles_per_unit(shape) * TILE_BYTES;
    uint64_t start = load(unit_list(plan, job) + listed) * shape.unit_bytes;
    uint64_t length =
        smaller(shape.unit_bytes, job->bytes - start); /* the last unit may be short */
    return {start + done, job->position + listed * whole_words(shape.unit_bytes) + done,
            (uint32_t)(done < length ? smaller(TILE_BYTES, length - done) : 0)};
}

template <typename Shape>
PORTABLE void stage_job(const Shape &shape, const plan *plan, const job *job, const sink &sink,
                        uint32_t first_tile)
{
    for (uint64_t number = first_tile; number < job->tiles; number += all_threads() / WARP) {
        tile tile = job->kind == JOB_RUNS ? tile_of_runs(plan, job, number)
                                          : tile_of_units(shape, plan, job, number);
        if (tile.length > 0)
            read_tile(shape, view_of(plan, job), tile.offset, tile.length,
                      [&](uint32_t at, word value)
                          INLINED { put_word(sink, tile.position + at, value); });
    }
}

template <typename Shape>
PORTABLE void apply_job(const Shape &shape, const plan *plan, const job *job)
{
    for (uint64_t number = my_thread() / WARP; number < job->tiles;
         number += all_threads() / WARP) {
        tile tile = tile_of_runs(plan, job, number);
        write_tile(shape, view_of(plan, job), tile.offset, tile.length,
                   plan->staging + tile.position);
    }
}
