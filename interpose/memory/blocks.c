#include "interpose/memory/blocks.h"

#include <pthread.h>
#include <stdlib.h>

#include "interpose/memory/baseline.h"
#include "interpose/memory/reservations.h"
#include "interpose/program/trace.h"

struct blocks blocks;
_Thread_local struct block_news block_news;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void blocks_lock(void)
{
    pthread_mutex_lock(&lock);
}

void blocks_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static struct spans *tree_of(enum kind kind)
{
    if (kind < KIND_ARRAY)
        return &blocks.addresses;
    return kind == KIND_ARRAY ? &blocks.arrays : &blocks.backings;
}

/* A sum, since the order within one call means nothing. */
static void report_change(const struct block *block, bool arrives)
{
    /* A kernel can reach one mapping through the address of another in the same reservation. */
    const struct reservation *around = block->backing ? reservation_at(block->span.start) : NULL;
    uint64_t facts[] = {block->id, block->bytes, arrives, around ? around->id : 0,
                        around ? block->span.start - around->span.start : 0};
    if (block->kind < LOGGED_KINDS)
        block_news.digest += hash64(facts, sizeof facts, 0);
    else if (arrives && block->kind > KIND_INACCESSIBLE && block->kind <= KIND_ARRAY)
        block_news.unlogged = block->kind;
}

static void shelve(struct block *block)
{
    report_change(block, true);
    struct shelf *shelf = &blocks.shelves[block->kind];
    if (shelf->count++ == 0)
        TAILQ_INIT(&shelf->blocks);
    TAILQ_INSERT_TAIL(&shelf->blocks, block, link);
    shelf->bytes += block->bytes;
}

static void unshelve(struct block *block)
{
    report_change(block, false);
    struct shelf *shelf = &blocks.shelves[block->kind];
    TAILQ_REMOVE(&shelf->blocks, block, link);
    shelf->count--;
    shelf->bytes -= block->bytes;
}

static bool has_own_ordinal(enum kind kind)
{
    return kind <= KIND_INACCESSIBLE && kind != KIND_VARIABLE;
}

void blocks_count_unrecorded(uint64_t bytes)
{
    block_news.unlogged = KIND_UNRECORDED;
    blocks.shelves[KIND_UNRECORDED].count++;
    blocks.shelves[KIND_UNRECORDED].bytes += bytes;
}

struct block *block_add(uint64_t key, const struct block *model)
{
    struct spans *tree = tree_of(model->kind);
    struct span span = span_of(key, tree == &blocks.addresses ? model->bytes : 1);
    if (span.start == span.end)
        return NULL;
    /* Another thread's free has not returned yet, but the driver has reused its memory. */
    for (struct block *stale; (stale = spans_find(tree, span));)
        block_remove(stale);

    struct block *block = malloc(sizeof *block);
    if (block) {
        *block = *model;
        block->span = span;
        block->baseline = NULL;
    }
    if (!block || !spans_add(tree, &block->span)) {
        blocks_count_unrecorded(model->bytes);
        free(block);
        return NULL;
    }
    block->serial = ++blocks.serial;
    if (has_own_ordinal(block->kind))
        block->id = block->ordinal = ++blocks.ordinal;
    if (tree == &blocks.addresses)
        hull_widen(&blocks.hull, span);
    shelve(block);
    return block;
}

static void leave_backing(const struct block *mapping)
{
    /* A newer backing under that handle is another's. */
    struct block *backing = block_at(&blocks.backings, mapping->backing);
    if (!backing || backing->serial > mapping->serial)
        return;
    backing->mapped_bytes -= mapping->bytes;
    if (backing->mapped_bytes > 0)
        return;
    if (backing->references > 0)
        block_set_kind(backing, KIND_UNMAPPED);
    else
        block_remove(backing);
}

void block_remove(struct block *block)
{
    unshelve(block);
    spans_remove(tree_of(block->kind), &block->span);
    if (block->backing)
        leave_backing(block);
    baseline_free(block->baseline);
    free(block->variable);
    free(block);
}

void block_set_kind(struct block *block, enum kind kind)
{
    unshelve(block);
    block->kind = kind;
    shelve(block);
}

struct block *block_at(const struct spans *tree, uint64_t key)
{
    return spans_find(tree, span_of(key, 1));
}

struct context *context_on(CUdevice device, const struct context *after)
{
    struct context *context = context_next(after);
    while (context && context->device != device)
        context = context_next(context);
    return context;
}

void block_find_home(struct block *block, struct context *preferred)
{
    bool suits = preferred && preferred->device == block->device;
    block->context = suits ? preferred : context_on(block->device, NULL);
    block_set_kind(block, block->context ? KIND_OF_DEVICE : KIND_HOMELESS);
}

struct block *block_carve(struct block *block, struct span part)
{
    struct block whole = *block, *pieces[3];
    if (whole.span.start == part.start && whole.span.end == part.end)
        return block;
    const uint64_t cuts[] = {whole.span.start, part.start, part.end, whole.span.end};
    block->backing = 0; /* its bytes stay mapped */
    block_remove(block);
    for (int i = 0; i < 3; i++) {
        whole.bytes = cuts[i + 1] - cuts[i];
        pieces[i] = block_add(cuts[i], &whole);
    }
    return pieces[1];
}

void blocks_record(uint64_t key, struct block model)
{
    blocks_lock();
    struct block *block = block_add(key, &model);
    if (block && block->kind == KIND_HOMELESS)
        block_find_home(block, model.context);
    blocks_unlock();
    if (model.kind <= KIND_HOMELESS)
        trace_wrote(key, model.bytes);
}
