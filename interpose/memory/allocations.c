/* What the rest of the runtime asks of the table. */
#include "interpose/memory/allocations.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "interpose/memory/blocks.h"
#include "interpose/memory/queries.h"
#include "interpose/program/trace.h"

/* Leaves room for "variable/", a module's number, a hash and a context's number. */
#define VARIABLE_NAME_MAX (CONCORDIA_NAME_MAX - 64)

static const char *const unprotected_names[KIND_BACKING] = {
    [KIND_HOMELESS] = "memory on a device that has no context (cuMemAllocAsync, cuMemMap)",
    [KIND_INACCESSIBLE] = "mapped memory that its own device cannot read (cuMemMap)",
    [KIND_MANAGED] = "managed memory (cuMemAllocManaged)",
    [KIND_MANAGED_VARIABLE] = "managed variables (__managed__)",
    [KIND_MANAGED_POOL] = "managed memory from a pool (cuMemAllocFromPoolAsync)",
    [KIND_HOST_POOL] = "host memory from a pool (cuMemAllocFromPoolAsync)",
    [KIND_HOST_MAPPING] = "mapped host memory (cuMemCreate)",
    [KIND_IPC] = "another process's memory (cuIpcOpenMemHandle)",
    [KIND_IMPORTED_POOL] = "memory from another process's pool (cuMemPoolImportPointer)",
    [KIND_IMPORTED_MAPPING] =
        "imported or multicast memory (cuMemImportFromShareableHandle, cuMulticastCreate)",
    [KIND_EXTERNAL] = "external memory (cuExternalMemoryGetMappedBuffer)",
    [KIND_OF_GRAPH] = "memory that a graph allocated (cuGraphLaunch)",
    [KIND_UNRECORDED] = "memory that Concordia could not record",
    [KIND_ARRAY] = "arrays (cuArrayCreate, cuMipmappedArrayCreate)",
    [KIND_UNMAPPED] = "memory that was unmapped and kept (cuMemUnmap)",
};

_Static_assert(KIND_BACKING - LOGGED_KINDS <= UNPROTECTED_KINDS_MAX, "too many kinds to report");

#define FOR_EACH_BLOCK(block, kind)                                                  \
    for (struct block * (block) = TAILQ_FIRST(&blocks.shelves[kind].blocks), *next_; \
         (block) && (next_ = TAILQ_NEXT(block, link), true); (block) = next_)

static bool is_listed(const struct block *block, const struct context *context)
{
    return block->kind < LOGGED_KINDS && block->context == context;
}

/* Takes the lock, and first catches up with the contexts that have come since the last time. */
static void lock_for_query(void)
{
    blocks_lock();
    FOR_EACH_BLOCK(block, KIND_HOMELESS)
    {
        if (context_on(block->device, NULL))
            block_find_home(block, NULL);
    }
}

static void describe(const struct block *block, struct allocation *allocation)
{
    allocation->address = block->span.start;
    allocation->bytes = block->bytes;
    allocation->id = block->id;
    if (block->kind == KIND_VARIABLE)
        snprintf(allocation->name, sizeof allocation->name, "%s", block->variable);
    else
        snprintf(allocation->name, sizeof allocation->name, "allocation/%" PRIu64, block->ordinal);
}

int allocations_list(const struct context *context, struct allocation **list, size_t *count)
{
    lock_for_query();
    size_t most = 1;
    for (enum kind kind = 0; kind < LOGGED_KINDS; kind++)
        most += blocks.shelves[kind].count;
    *count = 0;
    *list = reallocarray(NULL, most, sizeof **list);
    for (enum kind kind = 0; *list && kind < LOGGED_KINDS; kind++) {
        FOR_EACH_BLOCK(block, kind)
        {
            if (is_listed(block, context))
                describe(block, &(*list)[(*count)++]);
        }
    }
    blocks_unlock();
    return *list ? CONCORDIA_OK : fail_memory();
}

bool allocations_cover(const struct context *context, CUdeviceptr address, uint64_t bytes)
{
    if (bytes > UINT64_MAX - address)
        return false;
    uint64_t end = address + bytes;
    lock_for_query();
    for (struct block *block; address < end; address = block->span.end)
        if (!(block = block_at(&blocks.addresses, address)) || !is_listed(block, context))
            break;
    blocks_unlock();
    return address >= end;
}

bool allocations_overlap(CUdeviceptr address, uint64_t bytes)
{
    blocks_lock();
    bool overlaps = spans_find(&blocks.addresses, span_of(address, bytes));
    blocks_unlock();
    return overlaps;
}

size_t allocations_unprotected(struct unprotected list[static UNPROTECTED_KINDS_MAX])
{
    size_t count = 0;
    lock_for_query();
    for (enum kind kind = LOGGED_KINDS; kind < KIND_BACKING; kind++) {
        const struct shelf *shelf = &blocks.shelves[kind];
        if (shelf->count > 0)
            list[count++] =
                (struct unprotected){unprotected_names[kind], shelf->count, shelf->bytes};
    }
    blocks_unlock();
    return count;
}

struct memory_news allocations_take_news(void)
{
    struct block_news news = block_news;
    block_news = (struct block_news){0};
    return (struct memory_news){news.digest, unprotected_names[news.unlogged]};
}

/* C++ names can be too long for an object, and a library has its variables once in each context. */
static char *name_variable(const struct context *context, uint64_t module, const char *name)
{
    char hash[24] = "", place[16] = "", *whole;
    size_t length = strlen(name);
    if (length > VARIABLE_NAME_MAX)
        snprintf(hash, sizeof hash, "#%016" PRIx64, hash64(name, length, 0));
    if (context->number > 0)
        snprintf(place, sizeof place, "@%u", context->number);
    int printed = asprintf(&whole, "variable/%" PRIu64 "/%.*s%s%s", module, VARIABLE_NAME_MAX, name,
                           hash, place);
    return printed < 0 ? NULL : whole;
}

bool allocations_add_variable(struct context *context, const struct variable_place *place)
{
    enum kind kind = pointer_place(place->address).managed ? KIND_MANAGED_VARIABLE : KIND_VARIABLE;
    char *variable = name_variable(context, place->module, place->name);
    struct block model = {.kind = kind,
                          .bytes = place->bytes,
                          .context = context,
                          .ordinal = place->module,
                          .id = variable ? hash64(variable, strlen(variable), place->code_digest)
                                         : 0};

    blocks_lock();
    struct block *known = block_at(&blocks.addresses, place->address), *block = NULL;
    if (!known || known->kind != kind || known->ordinal != place->module) {
        if (!variable)
            blocks_count_unrecorded(place->bytes);
        else if ((block = block_add(place->address, &model)))
            block->variable = variable;
    }
    blocks_unlock();
    if (block)
        trace_wrote(place->address, place->bytes);
    else
        free(variable);
    return block && kind == KIND_VARIABLE;
}

void allocations_remove_variables(uint64_t module)
{
    static const enum kind kinds[] = {KIND_VARIABLE, KIND_MANAGED_VARIABLE};
    blocks_lock();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        FOR_EACH_BLOCK(block, kinds[i])
        {
            if (block->ordinal == module)
                block_remove(block);
        }
    }
    blocks_unlock();
}

void allocations_forget_context(const struct context *context, struct context *heir)
{
    blocks_lock();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        FOR_EACH_BLOCK(block, kind)
        {
            if (block->context != context)
                continue;
            block->context = heir;
            if (heir)
                continue;
            if (kind == KIND_OF_DEVICE)
                block_set_kind(block, KIND_HOMELESS);
            else
                block_remove(block);
        }
    }
    blocks_unlock();
}
