#include "layout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "library.h"
#include "report.h"

struct layout layout;

void cursor_skip(struct cursor *cursor, size_t bytes)
{
    cursor->overran |= bytes > (size_t)(cursor->end - cursor->at);
    cursor->at = cursor->overran ? cursor->end : cursor->at + bytes;
}

uint32_t cursor_take(struct cursor *cursor)
{
    uint32_t word = 0;
    cursor_skip(cursor, WORD);
    if (!cursor->overran)
        memcpy(&word, cursor->at - WORD, WORD);
    return word;
}

size_t tensor_bytes(const struct tensor *tensor, uint32_t cells)
{
    return sizeof tensor->header + tensor->width * tensor->lanes * cells;
}

size_t cache_tensor_bytes(const struct cache *cache, uint32_t cells)
{
    return cache->tensor_count * sizeof cache->tensors->header + cache->cell_bytes * cells;
}

/* Mapped, since a narrowed read touches little of what may be gigabytes. */
static bool map(struct sequence *sequence, size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *sequence = (struct sequence){.bytes = bytes == MAP_FAILED ? NULL : bytes, .size = size};
    return allocated(sequence->bytes);
}

bool sequence_map(struct sequence *sequence, const uint32_t cells[CACHES_MAX])
{
    size_t size = 2 * WORD;
    for (size_t i = 0; i < layout.cache_count; i++)
        size += (3 + layout.streams + 3 * (size_t)cells[i]) * WORD +
                cache_tensor_bytes(&layout.caches[i], cells[i]);
    return map(sequence, size);
}

void sequence_unmap(struct sequence *sequence)
{
    if (sequence->bytes)
        munmap(sequence->bytes, sequence->size);
    sequence->bytes = NULL;
}

void sequence_exchange(const struct sequence *sequence, size_t cache_index, const uint32_t *cells,
                       uint8_t *entries, uint32_t count, enum direction direction)
{
    const struct cache *cache = &layout.caches[cache_index];
    const struct section *section = &sequence->sections[cache_index];
    uint8_t *lane = section->tensors, *field = entries + cache->entry_offset;
    for (size_t t = 0; section->cells && t < cache->tensor_count; t++) {
        size_t width = cache->tensors[t].width, stride = layout.entry_bytes;
        lane += sizeof cache->tensors->header;
        for (size_t l = 0; l < cache->tensors[t].lanes; l++) {
            for (uint32_t i = 0; i < count; i++)
                if (cells[i] != NO_CELL && direction == TO_ENTRIES)
                    memcpy(field + i * stride, lane + cells[i] * width, width);
                else if (cells[i] != NO_CELL)
                    memcpy(lane + cells[i] * width, field + i * stride, width);
            lane += width * section->cells;
            field += width;
        }
    }
}

void layout_begin(struct llama_context *context, uint32_t window)
{
    for (size_t i = 0; i < CACHES_MAX; i++)
        free(layout.caches[i].tensors);
    layout = (struct layout){
        .context = context, .window = window, .cache_count = window ? 2 : 1, .entry_bytes = WORD};
}

static bool learn_tensors(struct cache *cache, struct cursor *cursor, uint32_t cells)
{
    size_t other_streams = (layout.streams - 1) * WORD;
    while (cache->tensor_count < 2 * (size_t)cache->layers &&
           (size_t)(cursor->end - cursor->at) > other_streams) {
        bool is_transposed = cache->transposed && cache->tensor_count >= cache->layers;
        struct tensor *tensor = &cache->tensors[cache->tensor_count++];
        for (size_t i = 0; i < 3; i++)
            tensor->header[i] = cursor_take(cursor);
        DIGEST_ADD(&layout.digest, tensor->header);
        tensor->width = tensor->header[1];
        tensor->lanes = is_transposed ? tensor->header[2] : 1;
        cache->cell_bytes += tensor->width * tensor->lanes;
        cursor_skip(cursor, tensor->width * tensor->lanes * cells);
    }
    cursor_skip(cursor, other_streams);
    cache->entry_offset = layout.entry_bytes;
    layout.entry_bytes += cache->cell_bytes;
    return cache->cell_bytes > 0 && cache->tensor_count % cache->layers == 0;
}

static bool learn_cache(struct cache *cache, struct cursor *cursor)
{
    layout.streams = cursor_take(cursor);
    uint32_t cells = cursor_take(cursor);
    for (uint32_t i = 0; i < cells; i++)
        if (cursor_take(cursor) != i || cursor_take(cursor) != 1 || cursor_take(cursor) != 0)
            return false;
    cache->transposed = cursor_take(cursor);
    cache->layers = cursor_take(cursor);
    if (!layout.streams || !cells || cache->transposed > 1 || !cache->layers ||
        cache->layers > (size_t)(cursor->end - cursor->at))
        return false;
    cache->tensors = allocated(calloc(2 * (size_t)cache->layers, sizeof *cache->tensors));
    return cache->tensors && learn_tensors(cache, cursor, cells);
}

bool layout_learn(void)
{
    struct sequence sample;
    if (!map(&sample, REAL(llama_state_seq_get_size_ext)(layout.context, 0, 0) + 1))
        return false;
    size_t length =
        REAL(llama_state_seq_get_data_ext)(layout.context, sample.bytes, sample.size, 0, 0);
    struct cursor cursor = {sample.bytes, sample.bytes + length, false};
    layout.magic = cursor_take(&cursor);
    bool learnt = cursor_take(&cursor) == 0;
    for (size_t i = 0; learnt && i < layout.cache_count; i++)
        learnt = learn_cache(&layout.caches[i], &cursor);
    learnt = learnt && !cursor.overran && cursor.at == cursor.end;
    sequence_unmap(&sample);
    return learnt || give_up("the adapter does not know the layout of this model's KV cache");
}
