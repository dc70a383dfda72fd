#include "interpose/contexts.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/driver.h"
#include "interpose/automatic/automatic.h"
#include "interpose/bindings.h"
#include "interpose/code/kernels.h"
#include "interpose/memory/allocations.h"
#include "interpose/memory/arena.h"
#include "interpose/replay/replay.h"
#include "interpose/streams.h"
#include "interpose/trace.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for adding; readers need none */
static struct context *_Atomic first, *last;
static atomic_uint count;

struct context *context_next(const struct context *context)
{
    struct context *next = context ? context->next : first;
    while (next && next->destroyed)
        next = next->next;
    return next;
}

unsigned context_count(void)
{
    return count;
}

static struct context *find(CUcontext handle)
{
    struct context *context = NULL;
    while ((context = context_next(context)) && context->handle != handle)
        continue;
    return context;
}

static bool ask_for_device(CUcontext handle, CUdevice *device)
{
    if (cu.CtxPushCurrent(handle) != CUDA_SUCCESS)
        return false;
    CUresult result = cu.CtxGetDevice(device);
    cu.CtxPopCurrent(&handle);
    return result == CUDA_SUCCESS;
}

/* With the lock. */
static struct context *add(CUcontext handle, CUdevice device)
{
    struct context *context = calloc(1, sizeof *context);
    if (!context) {
        trace_give_up("there was no memory to follow a context");
        return NULL;
    }
    for (const struct context *other = NULL; (other = context_next(other));)
        if (other->device == device)
            trace_share_memory();
    context->handle = handle;
    context->device = device;
    context->number = count++;
    *(last ? &last->next : &first) = context;
    last = context;
    return context;
}

struct context *context_of(CUcontext handle)
{
    struct context *context = handle ? find(handle) : NULL;
    CUdevice device;
    if (context || !handle || !ask_for_device(handle, &device))
        return context;
    pthread_mutex_lock(&lock);
    context = find(handle);
    if (!context)
        context = add(handle, device);
    pthread_mutex_unlock(&lock);
    return context;
}

struct context *context_current(void)
{
    CUcontext handle = NULL;
    cu.CtxGetCurrent(&handle);
    return context_of(handle);
}

CUresult context_own_stream(struct context *context, CUstream *stream)
{
    CUstream none = NULL;
    if ((*stream = context->own_stream))
        return CUDA_SUCCESS;
    CUresult result = cu.StreamCreate(stream, CU_STREAM_NON_BLOCKING);
    if (!result && !atomic_compare_exchange_strong(&context->own_stream, &none, *stream)) {
        cu.StreamDestroy(*stream);
        *stream = none;
    }
    return result;
}

void context_retained(CUcontext primary)
{
    struct context *context = context_of(primary);
    if (context) {
        context->is_primary = true;
        context->retains++;
    }
}

void context_attached(CUcontext handle)
{
    struct context *context = context_of(handle);
    if (context)
        context->attachments++;
}

void context_is_green(CUcontext handle, const void *green)
{
    struct context *context = context_of(handle);
    if (context)
        context->green = green;
}

CUcontext context_of_green(const void *green)
{
    for (const struct context *context = NULL; green && (context = context_next(context));)
        if (context->green == green)
            return context->handle;
    return NULL;
}

static struct context *primary_of(CUdevice device)
{
    struct context *context = NULL;
    while ((context = context_next(context)) && !(context->is_primary && context->device == device))
        continue;
    return context;
}

static void prepare_for_end(struct context *context)
{
    if (!context)
        return;
    replay_leave_context(context);
    automatic_leave_context(context);
}

void context_will_end(CUcontext handle)
{
    prepare_for_end(find(handle));
}

void context_will_be_detached(CUcontext handle)
{
    struct context *context = find(handle);
    if (context && context->attachments == 0)
        prepare_for_end(context);
}

/* A retain that we did not see can only make it live longer than we fear. */
void context_will_be_released(CUdevice device)
{
    struct context *primary = primary_of(device);
    if (primary && primary->retains > 0)
        primary->retains--;
    if (primary && primary->retains == 0)
        prepare_for_end(primary);
}

void context_will_be_reset(CUdevice device)
{
    prepare_for_end(primary_of(device));
}

static void forget(struct context *context)
{
    if (!context || atomic_exchange(&context->destroyed, true))
        return;
    kernels_forget_context(context);
    allocations_forget_context(context, context->green ? primary_of(context->device) : NULL);
    arena_forget_context(context);
    streams_forget_context(context);
    bindings_forget_context(context);
}

void context_ended(CUcontext handle)
{
    forget(find(handle));
}

void context_detached(CUcontext handle)
{
    struct context *context = find(handle);
    if (context && context->attachments > 0)
        context->attachments--;
    else
        forget(context);
}

void context_primary_may_have_ended(CUdevice device)
{
    unsigned flags;
    int active = 0;
    cu.DevicePrimaryCtxGetState(device, &flags, &active);
    if (!active)
        forget(primary_of(device));
}

void context_was_reset(CUdevice device)
{
    forget(primary_of(device));
}
