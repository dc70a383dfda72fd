#include "interpose/replay/allocators.h"

#include "base/error.h"
#include "interpose/memory/arena.h"
#include "interpose/memory/baseline.h"
#include "interpose/memory/referents.h"
#include "interpose/program/mode.h"
#include "interpose/replay/answers.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/replay.h"

/* Memory that starts the same in every run need not be logged until something writes it. */
static void clear(struct call *call, bool succeeded)
{
    CUdeviceptr address = succeeded ? *call->allocation.address : 0;
    struct referent made = referent_of(address);
    if (made.kind == REFERENT_ALLOCATION &&
        baseline_fill_with_zeros(context_current(), address, made.reach) != CONCORDIA_OK)
        call_doubt(call, "a new allocation could not be cleared");
}

void allocates_rows(struct call *call, CUdeviceptr *address, size_t width, size_t height)
{
    call->allocation.address = address;
    if (!call_begin(call, CALL_ALLOCATION))
        return;
    DIGEST(&call->digest, width, height);
    call->conclude = clear;
}

static CUresult allocate_in_arena(const struct call *call)
{
    return arena_allocate(call->allocation.address, call->allocation.bytes);
}

void allocates(struct call *call, CUdeviceptr *address, size_t bytes)
{
    allocates_rows(call, address, bytes, 1);
    call->allocation.bytes = bytes;
    if (call->kind && hook_settings()->fixes_addresses)
        call->instead = allocate_in_arena;
}

/* A pool may serve every tensor of every step, so clearing its memory would cost too much. */
void allocates_in(struct call *call, CUstream stream, size_t bytes)
{
    if (call_is_captured(stream) || !call_begin(call, CALL_ALLOCATION))
        return;
    DIGEST(&call->digest, bytes);
    call->stream = stream;
}

void changes_memory(struct call *call)
{
    /* Whether a read-back holds a pointer can be told only while its allocation lives. */
    if (call_hold(call) && call->is_exclusive)
        answers_settle(false);
}

static CUresult free_in_arena(const struct call *call)
{
    return arena_free(call->freed);
}

void frees(struct call *call, CUdeviceptr address)
{
    changes_memory(call);
    call->freed = address;
    if (hook_settings()->fixes_addresses)
        call->instead = free_in_arena;
}

void frees_in(struct call *call, CUstream stream, CUdeviceptr address)
{
    if (!call_is_captured(stream))
        frees(call, address);
}
