/*
 * How llama.cpp serialises a sequence, in 32-bit words unless said otherwise:
 *
 *     magic, sequence id
 *     for each cache:
 *         streams, and for each its number of cells. After the one stream that has any:
 *             for each cell: position, n, n sequence ids
 *             whether V is transposed, layers
 *             each layer's K, then each one's V if the model has them:
 *                 type, bytes in a cell (64 bits), the cells
 *                 or, transposed: type, bytes in an element, lanes, and each lane's elements
 *
 * An entry is one token's share of that: a word with its id, then its cell of every tensor.
 */
#ifndef LLAMA_ADAPTER_LAYOUT_H
#define LLAMA_ADAPTER_LAYOUT_H

#include "digest.h"
#include "types.h"

#define WORD sizeof(uint32_t)

/* Layers with a sliding window have a cache of their own, which lets old positions go. */
enum {
    FULL_CACHE,
    WINDOW_CACHE,
    CACHES_MAX
};

/* In an entry's first word: it had left the window cache, and has zeros for that. */
#define LEFT_WINDOW (UINT32_C(1) << 31)

struct tensor {
    uint32_t header[3];
    size_t width, lanes;
};

struct cache {
    uint32_t transposed, layers;
    struct tensor *tensors;
    size_t tensor_count, cell_bytes, entry_offset;
};

extern struct layout {
    struct llama_context *context;
    uint32_t magic, streams;
    uint32_t window; /* how many of a slot's last positions to give the window cache */
    struct cache caches[CACHES_MAX];
    size_t cache_count, entry_bytes;
    struct digest digest;
} layout;

/* `window` is 0 for a model without one, and UINT32_MAX if the server counts on every position. */
void layout_begin(struct llama_context *context, uint32_t window);

/* Learns the rest from sequence 0, which holds the positions from 0 on. Gives up if it cannot. */
bool layout_learn(void);

size_t tensor_bytes(const struct tensor *tensor, uint32_t cells);
size_t cache_tensor_bytes(const struct cache *cache, uint32_t cells);

/* A serialised sequence. */
struct sequence {
    uint8_t *bytes;
    size_t size;
    struct section {
        uint8_t *tensors;
        uint32_t cells;
    } sections[CACHES_MAX];
};

/* Makes room for one with at most so many cells in each cache. */
bool sequence_map(struct sequence *sequence, const uint32_t cells[CACHES_MAX]);
void sequence_unmap(struct sequence *sequence);

#define NO_CELL UINT32_MAX

enum direction {
    TO_ENTRIES,
    TO_SEQUENCE
};

/* Copies one cache's part of `count` entries. `cells` gives each one's place, or NO_CELL. */
void sequence_exchange(const struct sequence *sequence, size_t cache, const uint32_t *cells,
                       uint8_t *entries, uint32_t count, enum direction direction);

/* Reads words, and zeros once it has overrun. */
struct cursor {
    uint8_t *at, *end;
    bool overran;
};

void cursor_skip(struct cursor *cursor, size_t bytes);
uint32_t cursor_take(struct cursor *cursor);

#endif
