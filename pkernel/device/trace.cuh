/* The card table's readers: finding the granules of a traced region that may have changed. */
#pragma once

#include "pkernel/cards.h"
#include "pkernel/device/view.cuh"

#define CARDS_PER_SUMMARY (1u << (SUMMARY_SHIFT - CARD_SHIFT))

/* One block. Sets the cards under the copies and memsets that the host has seen. */
PORTABLE void mark_host_ranges(const plan *plan)
{
    const address_range *ranges = (const address_range *)plan_data(plan, plan->written);
    for (uint32_t i = threadIdx.x / WARP; i < plan->written_count; i += EXECUTOR_THREADS / WARP)
        for (uint64_t address = ranges[i].start + (threadIdx.x % WARP << CARD_SHIFT);
             address < ranges[i].end; address += WARP << CARD_SHIFT) {
            store_byte(plan->cards + card_of(address), 1);
            store_byte(plan->cards + summary_of(address), 1);
        }
    if (plan->written_count)
        __syncthreads();
}

/* Whether any card under the bytes is set; or, at SUMMARY_SHIFT, any summary. */
template <int shift> PORTABLE bool any_is_set(const plan *plan, uint64_t address, uint64_t bytes)
{
#pragma unroll 1
    for (uint64_t at = address >> shift << shift; at < address + bytes; at += 1ull << shift)
        if (load_byte(plan->cards + (shift == CARD_SHIFT ? card_of(at) : summary_of(at))))
            return true;
    return false;
}

/* For many granules at once, if they lie in one row. */
template <typename Shape>
PORTABLE bool may_be_marked(const Shape &shape, const plan *plan, const job *job, uint64_t offset,
                            uint64_t length)
{
    place at = locate(shape, view_of(plan, job), offset);
    return at.contiguous < length || any_is_set<SUMMARY_SHIFT>(plan, at.address, length);
}

/* Errs towards yes, by up to a word of cards at each end. */
PORTABLE bool any_word_is_set(const plan *plan, uint64_t address, uint64_t bytes)
{
    const uint64_t word_reach = WORD_BYTES << CARD_SHIFT;
#pragma unroll 1
    for (uint64_t at = address / word_reach * word_reach; at < address + bytes; at += word_reach) {
        if (!load_byte(plan->cards + summary_of(at))) {
            at |= (1ull << SUMMARY_SHIFT) - word_reach;
            continue;
        }
        word cards = load_word(plan->cards + card_of(at));
        if (cards.low | cards.high)
            return true;
    }
    return false;
}

/*
 * The whole block, for many entries at once. Each thread takes a row of the first entry, and asks
 * about everything from there to the same row of the last. A block table allows no such short cut.
 */
template <typename Shape>
PORTABLE bool entries_may_be_marked(const Shape &shape, const plan *plan, const job *job,
                                    uint64_t offset, uint64_t length)
{
    uint64_t block_bytes = shape.entry_bytes * shape.block_entries;
    if (shape.has_block_table || block_bytes > length)
        return true;
    uint64_t first = offset / block_bytes, last = (offset + length - 1) / block_bytes;
    uint64_t reach = (last - first) * shape.block_stride +
                     (shape.block_entries - 1) * shape.entry_stride + shape.row_bytes;
    bool marked = false;
#pragma unroll 1
    for (uint64_t row = threadIdx.x * shape.row_bytes; row < shape.entry_bytes && !marked;
         row += EXECUTOR_THREADS * shape.row_bytes)
        marked = any_word_is_set(
            plan, locate(shape, view_of(plan, job), first * block_bytes + row).address, reach);
    return __syncthreads_or(marked);
}

template <typename Shape>
PORTABLE bool is_marked(const Shape &shape, const plan *plan, const job *job, uint64_t offset,
                        uint64_t length)
{
#pragma unroll 1
    for (uint64_t done = 0, piece; done < length; done += piece) {
        place at = locate(shape, view_of(plan, job), offset + done);
        piece = smaller(at.contiguous, length - done);
        if (any_is_set<CARD_SHIFT>(plan, at.address, piece))
            return true;
    }
    return false;
}

/*
 * One block, once every job has been scanned, since regions share cards. Kernels that write other
 * memory may be setting the same cards meanwhile, and no region needs their marks.
 */
PORTABLE void clear_cards(const plan *plan, const job *job)
{
    for (uint32_t base = 0; base < job->base_count; base++) {
        uint64_t start = view_of(plan, job).bases[base];
        for (uint64_t at = ((start >> SUMMARY_SHIFT) + threadIdx.x) << SUMMARY_SHIFT;
             at < start + job->span; at += (uint64_t)EXECUTOR_THREADS << SUMMARY_SHIFT) {
            if (!load_byte(plan->cards + summary_of(at)))
                continue;
            store_byte(plan->cards + summary_of(at), 0);
            for (uint32_t card = 0; card < CARDS_PER_SUMMARY; card += WORD_BYTES)
                store_word(plan->cards + card_of(at) + card, {0, 0});
        }
    }
}
