/* Virtual memory management: backings, their mappings, and who may use those. */
#include "base/util.h"
#include "interpose/memory/blocks.h"
#include "interpose/memory/memory.h"
#include "interpose/program/trace.h"

#define ON_HOST (-1)

void backing_created(CUmemGenericAllocationHandle handle, uint64_t bytes,
                     const CUmemAllocationProp *properties)
{
    const CUmemLocation *location = &properties->location;
    CUdevice device = location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : ON_HOST;
    blocks_record(
        handle,
        (struct block){.kind = KIND_BACKING, .bytes = bytes, .device = device, .references = 1});
}

void backing_retained(CUmemGenericAllocationHandle handle)
{
    blocks_lock();
    struct block *backing = block_at(&blocks.backings, handle);
    if (backing)
        backing->references++;
    blocks_unlock();
}

void mapping_made(CUdeviceptr address, uint64_t bytes, CUmemGenericAllocationHandle handle)
{
    struct block model = {.kind = KIND_IMPORTED_MAPPING, .bytes = bytes};
    bool aliased = false;
    blocks_lock();
    struct block *backing = block_at(&blocks.backings, handle);
    if (backing) {
        model.kind = backing->device == ON_HOST ? KIND_HOST_MAPPING : KIND_INACCESSIBLE;
        model.device = backing->device;
        model.backing = handle;
        aliased = backing->device != ON_HOST && backing->mapped_bytes > 0;
        backing->mapped_bytes += bytes;
        block_set_kind(backing, KIND_BACKING);
    }
    block_add(address, &model);
    blocks_unlock();
    if (aliased)
        trace_give_up("one allocation is mapped at two addresses (cuMemMap)");
}

static bool may_read(const struct block *block, const CUmemAccessDesc *access, size_t count)
{
    bool readable = block->kind != KIND_INACCESSIBLE;
    for (size_t i = 0; i < count; i++)
        if (access[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
            access[i].location.id == block->device)
            readable = access[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return readable;
}

/* Deals with the first mapping in `span`, and returns where that ends. */
static uint64_t set_first(struct span span, const CUmemAccessDesc *access, size_t count)
{
    struct context *current = context_current();
    blocks_lock();
    struct block *block = spans_find_first(&blocks.addresses, span);
    if (block)
        span = (struct span){max_u64(span.start, block->span.start),
                             min_u64(span.end, block->span.end)};
    if (!block || !block->backing || block->kind == KIND_HOST_MAPPING) {
        blocks_unlock();
        return span.end;
    }
    CUdevice device = block->device;
    bool readable = may_read(block, access, count);
    bool changes = readable == (block->kind == KIND_INACCESSIBLE);
    if (changes && (block = block_carve(block, span))) {
        block->context = NULL;
        if (readable)
            block_find_home(block, current);
        else
            block_set_kind(block, KIND_INACCESSIBLE);
    }
    blocks_unlock();

    if (changes && readable)
        trace_wrote(span.start, span.end - span.start);
    memory_access_granted(device, access, count);
    return span.end;
}

void mapping_access_set(CUdeviceptr address, uint64_t bytes, const CUmemAccessDesc *access,
                        size_t count)
{
    for (struct span span = span_of(address, bytes); span.start < span.end;)
        span.start = set_first(span, access, count);
}
