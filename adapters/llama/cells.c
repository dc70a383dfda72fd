/*
 * A serialised sequence, in 32-bit words unless said otherwise:
 *
 *     magic, sequence, streams, and for each stream its number of cells. After the one that has
 * any: for each cell: position, n, n sequence ids whether V is transposed, layers each layer's K,
 * then each one's V if the model has them: type, bytes in a cell (64 bits), the cells or,
 * transposed: type, bytes in an element, lanes, and for each lane every cell's element
 */
#include "cells.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "library.h"
#include "report.h"

#define WORD sizeof(uint32_t)
#define NO_CELL UINT32_MAX

struct tensor {
    uint32_t header[3];
    size_t width, lanes;
};

static struct {
    struct llama_context *context;
    uint32_t magic, streams, transposed, layers;
    struct tensor *tensors;
    size_t tensor_count, cell_bytes;
} layout;

struct cursor {
    uint8_t *at, *end;
    bool overran;
};

/* A sequence that is being taken apart. */
struct reading {
    struct sequence sequence;
    uint32_t first, wanted;
    uint32_t *cells; /* for each wanted position */
    uint32_t lowest, highest;
    size_t length; /* as its header implies; 0 if that is not as expected */
    bool located;
    size_t tensor; /* the one that is being copied, and where it starts */
    uint8_t *tensor_start;
};

static _Thread_local struct reading *narrowing;

static void skip(struct cursor *cursor, size_t bytes)
{
    cursor->overran |= bytes > (size_t)(cursor->end - cursor->at);
    cursor->at = cursor->overran ? cursor->end : cursor->at + bytes;
}

static uint32_t take(struct cursor *cursor)
{
    uint32_t word = 0;
    skip(cursor, WORD);
    if (!cursor->overran)
        memcpy(&word, cursor->at - WORD, WORD);
    return word;
}

static uint8_t *put(uint8_t *at, uint32_t word)
{
    return mempcpy(at, &word, WORD);
}

static size_t tensor_bytes(const struct tensor *tensor, uint32_t cells)
{
    return sizeof tensor->header + tensor->width * tensor->lanes * cells;
}

static size_t tensors_bytes(uint32_t cells)
{
    return layout.tensor_count * sizeof layout.tensors->header + layout.cell_bytes * cells;
}

/* Mapped, since a narrowed read touches little of what may be gigabytes. */
static bool map(struct sequence *sequence, size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *sequence = (struct sequence){.bytes = bytes == MAP_FAILED ? NULL : bytes, .size = size};
    return allocated(sequence->bytes);
}

static bool map_for(struct sequence *sequence, uint32_t cells)
{
    return map(sequence, (5 + layout.streams + 3 * (size_t)cells) * WORD + tensors_bytes(cells));
}

void sequence_free(struct sequence *sequence)
{
    if (sequence->bytes)
        munmap(sequence->bytes, sequence->size);
    sequence->bytes = NULL;
}

static bool learn_tensors(struct cursor *cursor, uint32_t cells)
{
    size_t other_streams = (layout.streams - 1) * WORD;
    layout.tensor_count = layout.cell_bytes = 0;
    while (layout.tensor_count < 2 * (size_t)layout.layers &&
           (size_t)(cursor->end - cursor->at) > other_streams) {
        bool is_transposed = layout.transposed && layout.tensor_count >= layout.layers;
        struct tensor *tensor = &layout.tensors[layout.tensor_count++];
        for (size_t i = 0; i < 3; i++)
            tensor->header[i] = take(cursor);
        tensor->width = tensor->header[1];
        tensor->lanes = is_transposed ? tensor->header[2] : 1;
        layout.cell_bytes += tensor->width * tensor->lanes;
        skip(cursor, tensor->width * tensor->lanes * cells);
    }
    skip(cursor, other_streams);
    return !cursor->overran && cursor->at == cursor->end && layout.cell_bytes > 0 &&
           layout.tensor_count % layout.layers == 0;
}

static bool learn(struct cursor *cursor)
{
    layout.magic = take(cursor);
    skip(cursor, WORD);
    layout.streams = take(cursor);
    uint32_t cells = take(cursor);
    for (uint32_t i = 0; i < cells; i++)
        if (take(cursor) != i || take(cursor) != 1 || take(cursor) != 0)
            return false;
    layout.transposed = take(cursor);
    layout.layers = take(cursor);
    if (!layout.streams || !cells || layout.transposed > 1 || !layout.layers ||
        layout.layers > (size_t)(cursor->end - cursor->at))
        return false;
    free(layout.tensors);
    layout.tensors = allocated(calloc(2 * (size_t)layout.layers, sizeof *layout.tensors));
    return layout.tensors && learn_tensors(cursor, cells);
}

bool cells_learn(struct llama_context *context, struct digest *layout_digest)
{
    struct sequence sample;
    layout.context = context;
    if (!map(&sample, REAL(llama_state_seq_get_size_ext)(context, 0, 0) + 1))
        return false;
    size_t length = REAL(llama_state_seq_get_data_ext)(context, sample.bytes, sample.size, 0, 0);
    bool learnt = learn(&(struct cursor){sample.bytes, sample.bytes + length, false});
    sequence_free(&sample);
    if (!learnt)
        return give_up("the adapter does not know the layout of this model's KV cache");
    *layout_digest = (struct digest){0};
    for (size_t i = 0; i < layout.tensor_count; i++)
        DIGEST_ADD(layout_digest, layout.tensors[i].header);
    return true;
}

size_t cells_entry_bytes(void)
{
    return sizeof(int32_t) + layout.cell_bytes;
}

/* Cells come in the order in which they lie in the cache, which need not be their positions'. */
static bool find_cells(struct reading *reading, struct cursor *cursor)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < reading->wanted; i++)
        reading->cells[i] = NO_CELL;
    for (uint32_t cell = 0; cell < reading->sequence.count && !cursor->overran; cell++) {
        uint32_t index = take(cursor) - reading->first;
        skip(cursor, take(cursor) * WORD);
        if (index >= reading->wanted)
            continue;
        if (reading->cells[index] != NO_CELL)
            return false;
        reading->cells[index] = reading->highest = cell;
        if (found++ == 0)
            reading->lowest = cell;
    }
    return found == reading->wanted;
}

static void locate(struct reading *reading)
{
    struct sequence *sequence = &reading->sequence;
    struct cursor cursor = {sequence->bytes, sequence->bytes + sequence->size, false};
    uint32_t streams_left = layout.streams;
    reading->located = true;
    skip(&cursor, 3 * WORD);
    for (; !sequence->count && streams_left; streams_left--)
        sequence->count = take(&cursor);
    if (!find_cells(reading, &cursor) || take(&cursor) != layout.transposed ||
        take(&cursor) != layout.layers)
        return;
    sequence->tensors = reading->tensor_start = cursor.at;
    skip(&cursor, tensors_bytes(sequence->count) + streams_left * WORD);
    reading->length = cursor.overran ? 0 : (size_t)(cursor.at - sequence->bytes);
}

void cells_narrow(uint8_t **to, size_t *offset, size_t *size)
{
    struct reading *reading = narrowing;
    if (!reading)
        return;
    if (!reading->located)
        locate(reading);
    if (!reading->length || *to < reading->tensor_start ||
        *to >= reading->sequence.bytes + reading->length)
        return;

    uint32_t cells = reading->sequence.count;
    const struct tensor *tensor = &layout.tensors[reading->tensor];
    while (*to >= reading->tensor_start + tensor_bytes(tensor, cells)) {
        if (reading->tensor + 1 == layout.tensor_count)
            return;
        reading->tensor_start += tensor_bytes(tensor, cells);
        tensor = &layout.tensors[++reading->tensor];
    }
    size_t lane = tensor->width * cells;
    size_t start = (size_t)(*to - reading->tensor_start - sizeof tensor->header) % lane;
    size_t end = start + *size;
    if (end > lane)
        return;
    size_t low = reading->lowest * tensor->width, high = (reading->highest + 1) * tensor->width;
    low = low > start ? low : start;
    high = high < end ? high : end;
    *to += low - start;
    *offset += low - start;
    *size = high > low ? high - low : 0;
}

/* `cells` gives each entry's place in the sequence; if it is NULL, they go in from `first` on. */
static void transpose(const struct sequence *sequence, uint8_t *entries, uint32_t count,
                      const uint32_t *cells, uint32_t first)
{
    uint8_t *lane = sequence->tensors, *field = entries + sizeof(int32_t);
    size_t stride = cells_entry_bytes();
    for (size_t t = 0; t < layout.tensor_count; t++) {
        size_t width = layout.tensors[t].width;
        lane += sizeof layout.tensors->header;
        for (size_t l = 0; l < layout.tensors[t].lanes; l++) {
            for (uint32_t i = 0; i < count; i++)
                if (cells)
                    memcpy(field + i * stride, lane + cells[i] * width, width);
                else
                    memcpy(lane + (first + i) * width, field + i * stride, width);
            lane += width * sequence->count;
            field += width;
        }
    }
}

static size_t serialise(const struct sequence *sequence, int32_t id)
{
    return REAL(llama_state_seq_get_data_ext)(layout.context, sequence->bytes, sequence->size, id,
                                              0);
}

/* Where all slots share their cells, a sequence that no slot uses can share just the wanted ones.
 */
static size_t serialise_shared(struct reading *reading, int32_t slot)
{
    struct llama_memory_i *memory = REAL(llama_get_memory)(layout.context);
    int32_t spare = (int32_t)REAL(llama_max_parallel_sequences)() - 1;
    int32_t first = (int32_t)reading->first;
    if (!map_for(&reading->sequence, reading->wanted))
        return 0;
    REAL(llama_memory_seq_cp)(memory, slot, spare, first, first + (int32_t)reading->wanted);
    size_t length = serialise(&reading->sequence, spare);
    REAL(llama_memory_seq_rm)(memory, spare, -1, -1);
    return length;
}

/* Where each has its own, all of it is asked for, and the copies of the other cells are left out.
 */
static size_t serialise_narrowed(struct reading *reading, int32_t slot)
{
    int32_t last = REAL(llama_memory_seq_pos_max)(REAL(llama_get_memory)(layout.context), slot);
    if (!map_for(&reading->sequence, (uint32_t)(last + 1)))
        return 0;
    madvise(reading->sequence.bytes, reading->sequence.size, MADV_NOHUGEPAGE);
    narrowing = reading;
    size_t length = serialise(&reading->sequence, slot);
    narrowing = NULL;
    return length;
}

bool cells_read(int32_t slot, uint32_t first, uint32_t count, uint8_t *entries)
{
    struct reading reading = {.first = first, .wanted = count};
    reading.cells = allocated(calloc(count, sizeof *reading.cells));
    if (!reading.cells)
        return false;
    size_t length =
        layout.streams == 1 ? serialise_shared(&reading, slot) : serialise_narrowed(&reading, slot);
    if (length && !reading.located)
        locate(&reading);
    bool whole = length && length == reading.length;
    if (whole)
        transpose(&reading.sequence, entries, count, reading.cells, 0);
    sequence_free(&reading.sequence);
    free(reading.cells);
    return whole;
}

/* llama.cpp puts the cells into the slot's own stream, whichever they are listed under. */
bool sequence_begin(struct sequence *sequence, uint32_t count)
{
    if (!map_for(sequence, count))
        return false;
    uint8_t *at = put(put(put(put(sequence->bytes, layout.magic), 0), layout.streams), count);
    for (uint32_t position = 0; position < count; position++)
        at = put(put(put(at, position), 1), 0);
    sequence->count = count;
    sequence->tensors = at = put(put(at, layout.transposed), layout.layers);
    for (size_t t = 0; t < layout.tensor_count; t++) {
        memcpy(at, layout.tensors[t].header, sizeof layout.tensors->header);
        at += tensor_bytes(&layout.tensors[t], count);
    }
    return true;
}

void sequence_fill(struct sequence *sequence, uint32_t first, uint32_t count, uint8_t *entries)
{
    transpose(sequence, entries, count, NULL, first);
}

bool sequence_load(const struct sequence *sequence, int32_t slot)
{
    if (REAL(llama_state_seq_set_data_ext)(layout.context, sequence->bytes, sequence->size, slot,
                                           0) == sequence->size)
        return true;
    REAL(llama_memory_seq_rm)(REAL(llama_get_memory)(layout.context), slot, -1, -1);
    return false;
}
