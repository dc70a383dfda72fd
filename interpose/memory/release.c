/* Memory that a call takes away. */
#include "interpose/memory/blocks.h"
#include "interpose/memory/memory.h"
#include "interpose/memory/queries.h"

/* The newest block that this thread's call can have freed. */
static _Thread_local uint64_t newest;

void memory_will_be_released(void)
{
    blocks_lock();
    newest = blocks.serial;
    blocks_unlock();
}

static void forget(const struct spans *tree, struct span span)
{
    blocks_lock();
    for (struct block *block; (block = spans_find_first(tree, span));) {
        span.start = block->span.end;
        if (block->serial > newest)
            continue;
        if (block->references > 1)
            block->references--;
        else
            block_remove(block);
    }
    blocks_unlock();
}

void memory_released(CUdeviceptr address)
{
    forget(&blocks.addresses, span_of(address, 1));
}

void memory_released_in(CUstream stream, CUdeviceptr address)
{
    if (!stream_only_records(stream))
        memory_released(address);
}

void memory_unmapped(CUdeviceptr address, uint64_t bytes)
{
    forget(&blocks.addresses, span_of(address, bytes));
}

void array_destroyed(const void *array)
{
    forget(&blocks.arrays, span_of((uintptr_t)array, 1));
}

void backing_released(CUmemGenericAllocationHandle handle)
{
    blocks_lock();
    struct block *backing = block_at(&blocks.backings, handle);
    if (backing && backing->serial <= newest && backing->references > 0 &&
        --backing->references == 0 && backing->mapped_bytes == 0)
        block_remove(backing);
    blocks_unlock();
}

void memory_released_by_graph(CUdeviceptr address)
{
    blocks_lock();
    struct block *block = block_at(&blocks.addresses, address);
    if (block && block->kind == KIND_OF_GRAPH)
        block_remove(block);
    blocks_unlock();
}
