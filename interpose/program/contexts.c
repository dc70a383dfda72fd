#include "interpose/program/contexts.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/driver.h"
#include "interpose/program/trace.h"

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

struct context *context_find(CUcontext handle)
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
    struct context *context = handle ? context_find(handle) : NULL;
    CUdevice device;
    if (context || !handle || !ask_for_device(handle, &device))
        return context;
    pthread_mutex_lock(&lock);
    context = context_find(handle);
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

struct context *context_primary_of(CUdevice device)
{
    struct context *context = NULL;
    while ((context = context_next(context)) && !(context->is_primary && context->device == device))
        continue;
    return context;
}
