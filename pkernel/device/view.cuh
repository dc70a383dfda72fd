/* Reading and writing a job's view a word at a time, and the division of that work among warps. */
#pragma once

#include "pkernel/device/memory.cuh"
#include "pkernel/plan.h"

#define WARP 32
#define ALL_LANES 0xffffffffu
#define TILE_WORDS (TILE_BYTES / WARP / WORD_BYTES) /* per lane */

/* The resident executor is a grid of one block, so the same code serves it and the inline one. */
PORTABLE uint32_t my_thread()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

PORTABLE uint32_t all_threads()
{
    return gridDim.x * blockDim.x;
}

/* Where a lane's kth word lies in its tile. Neighbouring lanes take neighbouring words. */
PORTABLE uint32_t word_in_tile(int k)
{
    return (k * WARP + threadIdx.x % WARP) * WORD_BYTES;
}

PORTABLE uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

struct view {
    const uint64_t *bases;
    const int32_t *block_table;
};

PORTABLE view view_of(const plan *plan, const job *job)
{
    return {(const uint64_t *)plan_data(plan, job->bases),
            (const int32_t *)plan_data(plan, job->block_table)};
}

/* A job's own shape, as opposed to one that is known at compile time. */
struct any_shape : shape {
};

PORTABLE place locate(const shape &known, view view, uint64_t offset)
{
    return shape_locate(&known, view.bases, view.block_table, offset);
}

/* Its seven divisions are long, so all callers share one copy. */
static __device__ __noinline__ place locate(const any_shape &any, view view, uint64_t offset)
{
    return shape_locate(&any, view.bases, view.block_table, offset);
}

/* For a word that is short, misaligned or split between rows. One copy serves every handler. */
static __device__ __noinline__ word move_bytes(const job *job, view view, uint64_t offset,
                                               uint32_t count, bool writing, word value)
{
    place at = {0, 0};
#pragma unroll 1
    for (uint32_t i = 0; i < count; i++, at.address++, at.contiguous--) {
        if (at.contiguous == 0)
            at = locate((const any_shape &)job->shape, view, offset + i);
        uint32_t shift = i % 8 * 8;
        if (writing) {
            *(unsigned char *)at.address = (i < 8 ? value.low : value.high) >> shift;
        } else {
            uint64_t bits = (uint64_t)load_byte(at.address) << shift;
            value.low |= i < 8 ? bits : 0;
            value.high |= i < 8 ? 0 : bits;
        }
    }
    return value;
}

PORTABLE bool is_plain_word(place at, uint32_t wanted)
{
    return wanted >= WORD_BYTES && at.contiguous >= WORD_BYTES && at.address % WORD_BYTES == 0;
}

/* Reads this lane's words of a tile, all before any is used. Bytes past `length` read as zero. */
template <typename Shape>
PORTABLE void read_tile(const Shape &shape, const job *job, view view, uint64_t offset,
                        uint32_t length, word (&words)[TILE_WORDS])
{
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++) {
        uint32_t at = word_in_tile(k);
        words[k] = {0, 0};
        if (at >= length)
            continue;
        place source = locate(shape, view, offset + at);
        if (is_plain_word(source, length - at))
            words[k] = load_word(source.address);
        else
            words[k] =
                move_bytes(job, view, offset + at, min(length - at, WORD_BYTES), false, {0, 0});
    }
}

template <typename Shape>
PORTABLE void write_tile(const Shape &shape, const job *job, view view, uint64_t offset,
                         uint32_t length, const word (&words)[TILE_WORDS])
{
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++) {
        uint32_t at = word_in_tile(k);
        if (at >= length)
            continue;
        place target = locate(shape, view, offset + at);
        if (is_plain_word(target, length - at))
            store_word(target.address, words[k]);
        else
            move_bytes(job, view, offset + at, min(length - at, WORD_BYTES), true, words[k]);
    }
}

/* The same for plain, aligned device memory that is padded to whole words. */
PORTABLE void load_tile(uint64_t address, uint32_t length, word (&words)[TILE_WORDS])
{
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        words[k] = word_in_tile(k) < length ? load_word(address + word_in_tile(k)) : word{0, 0};
}
