#include "cells.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "library.h"
#include "report.h"

/* A sequence that is being taken apart. */
struct reading {
    struct sequence sequence;
    uint32_t first, count;
    struct wanted {
        uint32_t *cells; /* for each position */
        uint32_t found, low, high;
    } wanted[CACHES_MAX];
    bool is_located;
    size_t length; /* as its headers imply; 0 if they are not as expected */

    /* Narrowed copies go here, side by side. In their own places each might touch another page. */
    struct sequence excerpt;
    size_t excerpt_missing; /* bytes of it that are yet to come */
    size_t cache, tensor;   /* what is being copied, and where it starts in each */
    uint8_t *tensor_start, *excerpt_start;
};

static _Thread_local struct reading *narrowing;

/* Cells come in the order in which they lie in the cache, which need not be their positions'. */
static bool find_cells(struct reading *reading, struct wanted *wanted, struct cursor *cursor,
                       uint32_t cells)
{
    for (uint32_t i = 0; i < reading->count; i++)
        wanted->cells[i] = NO_CELL;
    for (uint32_t cell = 0; cell < cells && !cursor->overran; cell++) {
        uint32_t index = cursor_take(cursor) - reading->first;
        cursor_skip(cursor, cursor_take(cursor) * WORD);
        if (index >= reading->count)
            continue;
        if (wanted->cells[index] != NO_CELL)
            return false;
        wanted->cells[index] = cell;
        wanted->low = wanted->found++ ? wanted->low : cell;
        wanted->high = cell + 1;
    }
    return true;
}

static bool locate_section(struct reading *reading, size_t index, struct cursor *cursor)
{
    const struct cache *cache = &layout.caches[index];
    struct section *section = &reading->sequence.sections[index];
    uint32_t streams_left = cursor_take(cursor);
    if (streams_left != layout.streams)
        return false;
    for (; !section->cells && streams_left; streams_left--)
        section->cells = cursor_take(cursor);
    if (!find_cells(reading, &reading->wanted[index], cursor, section->cells))
        return false;
    if (!section->cells)
        return true;
    if (cursor_take(cursor) != cache->transposed || cursor_take(cursor) != cache->layers)
        return false;
    section->tensors = cursor->at;
    cursor_skip(cursor, cache_tensor_bytes(cache, section->cells) + streams_left * WORD);
    return true;
}

static void locate(struct reading *reading)
{
    struct sequence *sequence = &reading->sequence;
    struct cursor cursor = {sequence->bytes, sequence->bytes + sequence->size, false};
    reading->is_located = true;
    cursor_skip(&cursor, 2 * WORD);
    for (size_t i = 0; i < layout.cache_count; i++)
        if (!locate_section(reading, i, &cursor))
            return;
    if (!cursor.overran && reading->wanted[FULL_CACHE].found == reading->count)
        reading->length = (size_t)(cursor.at - sequence->bytes);
}

static void begin_excerpt(struct reading *reading)
{
    uint32_t cells[CACHES_MAX];
    for (size_t i = 0; i < CACHES_MAX; i++)
        cells[i] = reading->wanted[i].high - reading->wanted[i].low;
    if (!sequence_map(&reading->excerpt, cells))
        return;
    uint8_t *at = reading->excerpt_start = reading->excerpt.bytes;
    reading->tensor_start = reading->sequence.sections[FULL_CACHE].tensors;
    for (size_t i = 0; i < CACHES_MAX; i++) {
        reading->excerpt.sections[i] = (struct section){at, cells[i]};
        reading->excerpt_missing += layout.caches[i].cell_bytes * cells[i];
        at += cache_tensor_bytes(&layout.caches[i], cells[i]);
        for (uint32_t *cell = reading->wanted[i].cells;
             cell < reading->wanted[i].cells + reading->count; cell++)
            *cell -= *cell == NO_CELL ? 0 : reading->wanted[i].low;
    }
}

/* Copies come in order. Returns NULL for one that does not. */
static const struct tensor *advance_to(struct reading *reading, const uint8_t *place)
{
    while (reading->tensor_start && place >= reading->tensor_start) {
        const struct cache *cache = &layout.caches[reading->cache];
        const struct tensor *tensor = &cache->tensors[reading->tensor];
        size_t bytes = tensor_bytes(tensor, reading->sequence.sections[reading->cache].cells);
        if (place < reading->tensor_start + bytes)
            return tensor;
        reading->tensor_start += bytes;
        reading->excerpt_start +=
            tensor_bytes(tensor, reading->excerpt.sections[reading->cache].cells);
        if (++reading->tensor < cache->tensor_count)
            continue;
        reading->tensor = 0;
        reading->tensor_start = ++reading->cache < layout.cache_count
                                    ? reading->sequence.sections[reading->cache].tensors
                                    : NULL;
    }
    return NULL;
}

void cells_narrow(uint8_t **to, size_t *offset, size_t *size)
{
    struct reading *reading = narrowing;
    if (reading && !reading->is_located) {
        locate(reading);
        if (reading->length)
            begin_excerpt(reading);
    }
    const struct tensor *tensor = reading ? advance_to(reading, *to) : NULL;
    if (!tensor)
        return;
    size_t lane_bytes = tensor->width * reading->sequence.sections[reading->cache].cells;
    size_t place = (size_t)(*to - reading->tensor_start - sizeof tensor->header);
    size_t lane = place / lane_bytes, start = place % lane_bytes, end = start + *size;
    if (lane >= tensor->lanes || end > lane_bytes)
        return;
    size_t low = reading->wanted[reading->cache].low * tensor->width;
    size_t high = reading->wanted[reading->cache].high * tensor->width;
    size_t from = low > start ? low : start, until = high < end ? high : end;
    *size = until > from ? until - from : 0;
    if (!*size)
        return;
    *to = reading->excerpt_start + sizeof tensor->header + lane * (high - low) + (from - low);
    *offset += from - start;
    reading->excerpt_missing -= *size;
}

static size_t serialise(struct sequence *sequence, int32_t id, uint32_t cells)
{
    if (!sequence_map(sequence, (uint32_t[]){cells, cells}))
        return 0;
    if (narrowing)
        madvise(sequence->bytes, sequence->size, MADV_NOHUGEPAGE);
    return REAL(llama_state_seq_get_data_ext)(layout.context, sequence->bytes, sequence->size, id,
                                              0);
}

/* Where the slots share their cells, a sequence that no slot uses can share just the wanted ones.
 */
static size_t serialise_shared(struct reading *reading, int32_t slot)
{
    struct llama_memory_i *memory = REAL(llama_get_memory)(layout.context);
    int32_t spare = (int32_t)REAL(llama_max_parallel_sequences)() - 1;
    int32_t first = (int32_t)reading->first;
    REAL(llama_memory_seq_cp)(memory, slot, spare, first, first + (int32_t)reading->count);
    size_t length = serialise(&reading->sequence, spare, reading->count);
    REAL(llama_memory_seq_rm)(memory, spare, -1, -1);
    return length;
}

/* Where each has its own, all are asked for, and the copies of the unwanted ones are left out. */
static size_t serialise_narrowed(struct reading *reading, int32_t slot)
{
    int32_t last = REAL(llama_memory_seq_pos_max)(REAL(llama_get_memory)(layout.context), slot);
    narrowing = reading;
    size_t length = serialise(&reading->sequence, slot, (uint32_t)(last + 1));
    narrowing = NULL;
    return length;
}

static void make_entries(const struct reading *reading, const int32_t *tokens, uint8_t *entries)
{
    const struct sequence *source = reading->excerpt.bytes ? &reading->excerpt : &reading->sequence;
    for (size_t i = 0; i < layout.cache_count; i++)
        sequence_exchange(source, i, reading->wanted[i].cells, entries, reading->count, TO_ENTRIES);
    for (uint32_t i = 0; i < reading->count; i++) {
        bool has_left = layout.window && reading->wanted[WINDOW_CACHE].cells[i] == NO_CELL;
        uint32_t word = (uint32_t)tokens[reading->first + i] | (has_left ? LEFT_WINDOW : 0);
        memcpy(entries + i * layout.entry_bytes, &word, WORD);
    }
}

bool cells_read(int32_t slot, const int32_t *tokens, uint32_t first, uint32_t count,
                uint8_t *entries)
{
    uint32_t *cells = allocated(calloc(count, CACHES_MAX * sizeof *cells));
    if (!cells)
        return false;
    struct reading reading = {
        .first = first, .count = count, .wanted = {{.cells = cells}, {.cells = cells + count}}};
    size_t length =
        layout.streams == 1 ? serialise_shared(&reading, slot) : serialise_narrowed(&reading, slot);
    if (length && !reading.is_located)
        locate(&reading);
    bool whole = length && length == reading.length && !reading.excerpt_missing;
    if (whole)
        make_entries(&reading, tokens, entries);
    sequence_unmap(&reading.sequence);
    sequence_unmap(&reading.excerpt);
    free(cells);
    return whole;
}

static uint8_t *put(uint8_t *at, uint32_t word)
{
    return mempcpy(at, &word, WORD);
}

/* The cells are listed under the first stream, and llama.cpp puts them into the slot's own. */
bool cells_begin(struct sequence *sequence, uint32_t count, uint32_t windowed)
{
    uint32_t cells[CACHES_MAX] = {count, windowed};
    if (!sequence_map(sequence, cells))
        return false;
    uint8_t *at = put(put(sequence->bytes, layout.magic), 0);
    for (size_t i = 0; i < layout.cache_count && i < CACHES_MAX; i++) {
        const struct cache *cache = &layout.caches[i];
        at = put(put(at, layout.streams), cells[i]);
        for (uint32_t position = count - cells[i]; position < count; position++)
            at = put(put(put(at, position), 1), 0);
        at = put(put(at, cache->transposed), cache->layers);
        sequence->sections[i] = (struct section){at, cells[i]};
        for (size_t t = 0; t < cache->tensor_count; t++) {
            memcpy(at, cache->tensors[t].header, sizeof cache->tensors->header);
            at += tensor_bytes(&cache->tensors[t], cells[i]);
        }
        at += (layout.streams - 1) * WORD;
    }
    return true;
}

bool cells_fill(struct sequence *sequence, uint32_t first, uint32_t count, uint8_t *entries)
{
    uint32_t *cells = allocated(calloc(count, sizeof *cells));
    if (!cells)
        return false;
    for (size_t cache = 0; cache < layout.cache_count; cache++) {
        uint32_t start = sequence->sections[FULL_CACHE].cells - sequence->sections[cache].cells;
        for (uint32_t i = 0; i < count; i++)
            cells[i] = first + i >= start ? first + i - start : NO_CELL;
        sequence_exchange(sequence, cache, cells, entries, count, TO_SEQUENCE);
    }
    free(cells);
    return true;
}

bool cells_load(const struct sequence *sequence, int32_t slot)
{
    if (REAL(llama_state_seq_set_data_ext)(layout.context, sequence->bytes, sequence->size, slot,
                                           0) == sequence->size)
        return true;
    REAL(llama_memory_seq_rm)(REAL(llama_get_memory)(layout.context), slot, -1, -1);
    return false;
}
