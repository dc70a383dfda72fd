/* Memory that a call hands to the program. */
#include "base/driver.h"
#include "interpose/memory/blocks.h"
#include "interpose/memory/memory.h"
#include "interpose/memory/queries.h"
#include "interpose/program/trace.h"

static void record_in_context(enum kind kind, CUdeviceptr address, uint64_t bytes)
{
    struct context *context = context_current();
    blocks_record(address, (struct block){.kind = context ? kind : KIND_UNRECORDED,
                                          .bytes = bytes,
                                          .context = context,
                                          .references = 1});
}

void memory_allocated(CUdeviceptr address, uint64_t bytes)
{
    record_in_context(KIND_OF_CONTEXT, address, bytes);
}

void memory_allocated_managed(CUdeviceptr address, uint64_t bytes)
{
    record_in_context(KIND_MANAGED, address, bytes);
}

void memory_allocated_in(CUstream stream, CUdeviceptr address, uint64_t bytes)
{
    /* A captured allocation is only an address until its graph runs. */
    if (bytes == 0 || stream_only_records(stream))
        return;
    struct place place = pointer_place(address);
    struct block model = {.kind = KIND_UNRECORDED, .bytes = bytes, .device = place.device};
    if (place.on_device) {
        model.kind = KIND_HOMELESS; /* until it is recorded */
        model.context = context_current();
    } else if (place.on_host || place.managed) {
        model.kind = place.managed ? KIND_MANAGED_POOL : KIND_HOST_POOL;
    }
    blocks_record(address, model);
}

void memory_allocated_by_graph(CUdeviceptr address, uint64_t bytes)
{
    blocks_record(address, (struct block){.kind = KIND_OF_GRAPH, .bytes = bytes});
}

/* An import does not say how large it is. It is recorded even if the driver will not either. */
static uint64_t bytes_from(CUdeviceptr address)
{
    CUdeviceptr base;
    size_t bytes;
    if (cu.MemGetAddressRange(&base, &bytes, address) != CUDA_SUCCESS)
        return 1;
    return base + bytes - address;
}

void memory_imported_by_ipc(CUdeviceptr address)
{
    /* Opening a handle again gives the same address, which then takes one more close. */
    blocks_lock();
    struct block *block = block_at(&blocks.addresses, address);
    bool again = block && block->kind == KIND_IPC;
    if (again)
        block->references++;
    blocks_unlock();
    if (!again)
        record_in_context(KIND_IPC, address, bytes_from(address));
}

void memory_imported_from_pool(CUdeviceptr address)
{
    blocks_record(address,
                  (struct block){.kind = KIND_IMPORTED_POOL, .bytes = bytes_from(address)});
}

void memory_imported_external(CUdeviceptr address, uint64_t bytes)
{
    record_in_context(KIND_EXTERNAL, address, bytes);
}

void memory_access_granted(CUdevice home, const CUmemAccessDesc *access, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool writes = access[i].flags & ~CU_MEM_ACCESS_FLAGS_PROT_READ;
        bool to_device = access[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE;
        if (writes && to_device && access[i].location.id != home)
            trace_share_memory();
        /* Only a pool in host memory can be opened to the host. */
        if (writes && !to_device && home >= 0)
            trace_give_up("the host can write device memory (cuMemSetAccess)");
    }
}

/* No driver call pins memory for a network card, but whoever does is told to set this first. */
void memory_attribute_set(CUpointer_attribute attribute, const void *value)
{
    if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && *(const unsigned *)value)
        trace_give_up("memory is prepared for RDMA (cuPointerSetAttribute)");
}
