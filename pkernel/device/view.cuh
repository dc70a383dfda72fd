/* Reading and writing a job's view a word at a time, and the division of that work among warps. */
#pragma once

#include "pkernel/control.h"
#include "pkernel/device/memory.cuh"
#include "pkernel/plan.h"

#define WARP 32
#define ALL_LANES 0xffffffffu
#define INLINED __attribute__((always_inline))      /* for lambdas */
#define TILE_WORDS (TILE_BYTES / WARP / WORD_BYTES) /* per lane */

/* The resident executor is a grid of one block, so the same code serves it and the inline one. */
PORTABLE uint32_t my_thread()
{
    return blockIdx.x * EXECUTOR_THREADS + threadIdx.x;
}

PORTABLE uint32_t all_threads()
{
    return gridDim.x * EXECUTOR_THREADS;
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

/* Calls use(number, address) for each byte of a word that is short, misaligned or split. */
template <typename Shape, typename Use>
PORTABLE void each_byte(const Shape &shape, view view, uint64_t offset, uint32_t count, Use use)
{
    place at = {0, 0};
#pragma unroll 1
    for (uint32_t i = 0; i < count; i++, at.address++, at.contiguous--) {
        if (at.contiguous == 0)
            at = locate(shape, view, offset + i);
        use(i, at.address);
    }
}

/* Where this lane's words of a tile lie. */
struct tile_map {
    uint64_t addresses[TILE_WORDS]; /* 0: beyond the tile's length, or ragged */
    uint32_t ragged;                /* a bit for each that must go byte by byte */
};

/* Whether `bytes` from there are whole, aligned words of one row. */
PORTABLE bool is_plain(place at, uint32_t bytes)
{
    return at.contiguous >= bytes && (at.address | bytes) % WORD_BYTES == 0;
}

/* For plain device memory that is padded to whole words. */
PORTABLE tile_map map_plain_tile(uint64_t address, uint32_t length)
{
    tile_map map = {};
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        map.addresses[k] = word_in_tile(k) < length ? address + word_in_tile(k) : 0;
    return map;
}

/*
 * `length` is at least 1, and at most a tile's. All locating is done before any word is loaded, and
 * in a rolled loop: that is what keeps the handlers within their registers.
 */
template <typename Shape>
PORTABLE tile_map map_tile(const Shape &shape, view view, uint64_t offset, uint32_t length)
{
    place start = locate(shape, view, offset);
    if (is_plain(start, length))
        return map_plain_tile(start.address, length);

    tile_map map = {};
#pragma unroll 1
    for (int k = 0; word_in_tile(k) < length; k++) {
        place at = locate(shape, view, offset + word_in_tile(k));
        bool plain = length - word_in_tile(k) >= WORD_BYTES && is_plain(at, WORD_BYTES);
        map.ragged |= !plain << k;
#pragma unroll
        for (int i = 0; i < TILE_WORDS; i++) /* indexing by `k` would put the array in memory */
            map.addresses[i] = plain && i == k ? at.address : map.addresses[i];
    }
    return map;
}

/* Has all the plain words in flight at once, then calls use(place in the tile, word) for each. */
template <typename Use> PORTABLE void load_words(const tile_map &map, Use use)
{
    word words[TILE_WORDS];
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        words[k] = map.addresses[k] ? load_word(map.addresses[k]) : word{0, 0};
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        if (map.addresses[k])
            use(word_in_tile(k), words[k]);
}

/* The same for all this lane's words of a view's tile. Bytes past `length` read as zero. */
template <typename Shape, typename Use>
PORTABLE void read_tile(const Shape &shape, view view, uint64_t offset, uint32_t length, Use use)
{
    tile_map map = map_tile(shape, view, offset, length);
    load_words(map, use);
#pragma unroll 1
    for (; map.ragged; map.ragged &= map.ragged - 1) {
        uint32_t at = word_in_tile(__ffs(map.ragged) - 1);
        word value = {0, 0};
        each_byte(shape, view, offset + at, min(length - at, WORD_BYTES),
                  [&](uint32_t i, uint64_t address) INLINED {
                      uint64_t bits = (uint64_t)load_byte(address) << i % 8 * 8;
                      value.low |= i < 8 ? bits : 0;
                      value.high |= i < 8 ? 0 : bits;
                  });
        use(at, value);
    }
}

/* `source` is plain device memory that is padded to whole words. */
template <typename Shape>
PORTABLE void write_tile(const Shape &shape, view view, uint64_t offset, uint32_t length,
                         uint64_t source)
{
    tile_map map = map_tile(shape, view, offset, length);
    word words[TILE_WORDS];
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        words[k] = map.addresses[k] ? load_word(source + word_in_tile(k)) : word{0, 0};
#pragma unroll
    for (int k = 0; k < TILE_WORDS; k++)
        if (map.addresses[k])
            store_word(map.addresses[k], words[k]);
#pragma unroll 1
    for (; map.ragged; map.ragged &= map.ragged - 1) {
        uint32_t at = word_in_tile(__ffs(map.ragged) - 1);
        each_byte(shape, view, offset + at, min(length - at, WORD_BYTES),
                  [&](uint32_t i, uint64_t address)
                      INLINED { store_byte(address, load_byte(source + at + i)); });
    }
}
