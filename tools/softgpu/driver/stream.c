#include "tools/softgpu/driver/stream.h"

#include <stdlib.h>

#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/machine/settings.h"

static void finish_stream(void *object)
{
    CUstream stream = object;

    capture_abandon(stream);
    stream->destroyed = true;
}

static const struct kind stream_kind = {finish_stream};

void streams_forget_finished(CUcontext context)
{
    for (CUstream *link = &context->streams, stream; (stream = *link);) {
        if (stream->destroyed && operation_finished(stream->last)) {
            *link = stream->next;
            operation_release(stream->last);
            free(stream);
        } else {
            link = &stream->next;
        }
    }
}

static CUstream stream_create(unsigned flags)
{
    static unsigned created;
    CUcontext context = context_current();
    CUstream stream = object_create(&stream_kind, sizeof *stream, context);

    stream->context = context;
    stream->next = context->streams;
    stream->flags = flags;
    stream->queue = created++ % machine.queues;
    stream->id = created;
    return context->streams = stream;
}

static CUstream default_stream(CUstream alias)
{
    for (CUstream stream = context_current()->streams; stream; stream = stream->next)
        if (stream->alias == alias &&
            (alias == CU_STREAM_LEGACY || pthread_equal(stream->thread, pthread_self())))
            return stream;

    CUstream stream = stream_create(CU_STREAM_DEFAULT);
    stream->alias = alias;
    stream->thread = pthread_self();
    return stream;
}

CUstream stream_find(CUstream handle)
{
    if (!handle)
        handle = entry_is_per_thread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
        return default_stream(handle);
    return object_find(&stream_kind, handle);
}

/* The legacy stream and the blocking streams each wait for the other's earlier work. */
static bool are_ordered(CUstream one, CUstream other)
{
    return one == other || (!((one->flags | other->flags) & CU_STREAM_NON_BLOCKING) &&
                            (one->alias == CU_STREAM_LEGACY || other->alias == CU_STREAM_LEGACY));
}

CUresult stream_submit(CUstream stream, struct work *work, struct operation *after)
{
    if (stream->capture)
        return capture_record(stream, work, 0);
    if (capture_forbids_legacy(stream)) {
        free(work);
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }

    struct operation *operation = operation_create(work);
    operation_follow(operation, after);
    for (CUstream other = stream->context->streams; other; other = other->next)
        if (are_ordered(stream, other))
            operation_follow(operation, other->last);
    operation_submit(operation, stream->queue);
    operation_release(stream->last);
    stream->last = operation;
    return CUDA_SUCCESS;
}

CUresult submit(CUstream handle, struct work *work, bool wait)
{
    CUstream stream = stream_find(handle);

    if (!stream) {
        free(work);
        return CUDA_ERROR_INVALID_HANDLE;
    }

    CUresult result = stream_submit(stream, work, NULL);
    return result || !wait || stream->capture ? result : wait_unlocked(stream->last);
}

ENTRY(CONTEXT | IDLE, cuStreamCreateWithPriority, , 5050,
      (CUstream * stream, unsigned flags, int priority), (stream, flags, priority))
{
    if (!stream || flags & ~(unsigned)CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = stream_create(flags);
    (*stream)->priority = priority > 0                   ? 0
                          : priority < PRIORITY_GREATEST ? PRIORITY_GREATEST
                                                         : priority;
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT | IDLE, cuStreamCreate, , 2000, (CUstream * stream, unsigned flags), (stream, flags))
{
    return do_cuStreamCreateWithPriority(stream, flags, 0);
}

ENTRY(CONTEXT, cuCtxGetStreamPriorityRange, , 5050, (int *least, int *greatest), (least, greatest))
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = PRIORITY_GREATEST;
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuStreamDestroy, _v2, 4000, (CUstream stream), (stream))
{
    if (!object_find(&stream_kind, stream))
        return CUDA_ERROR_INVALID_HANDLE;

    CUcontext context = stream->context;
    object_destroy(stream);
    streams_forget_finished(context);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuStreamGetPriority, , 5050, _ptsz, (CUstream handle, int *priority),
             (handle, priority))
{
    CUstream stream = stream_find(handle);

    return stream ? GIVE(priority, stream->priority) : CUDA_ERROR_INVALID_HANDLE;
}

STREAM_ENTRY(CONTEXT, cuStreamGetFlags, , 5050, _ptsz, (CUstream handle, unsigned *flags),
             (handle, flags))
{
    CUstream stream = stream_find(handle);

    return stream ? GIVE(flags, stream->flags) : CUDA_ERROR_INVALID_HANDLE;
}

/* A stream that was created knows its context, so none need be current. */
STREAM_ENTRY(HEALTHY, cuStreamGetCtx, , 9020, _ptsz, (CUstream handle, CUcontext *context),
             (handle, context))
{
    if ((uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD && !context_current())
        return CUDA_ERROR_INVALID_CONTEXT;

    CUstream stream = stream_find(handle);
    return stream ? GIVE(context, stream->context) : CUDA_ERROR_INVALID_HANDLE;
}

#if CUDA_VERSION >= 12080
STREAM_ENTRY(HEALTHY, cuStreamGetCtx, _v2, 12050, _ptsz,
             (CUstream handle, CUcontext *context, CUgreenCtx *green), (handle, context, green))
{
    if (green)
        *green = NULL;
    return do_cuStreamGetCtx(handle, context);
}

STREAM_ENTRY(HEALTHY, cuStreamGetDevice, , 12080, _ptsz, (CUstream handle, CUdevice *ordinal),
             (handle, ordinal))
{
    CUcontext context;
    CUresult result = do_cuStreamGetCtx(handle, &context);

    return result ? result : GIVE(ordinal, context->ordinal);
}
#endif

STREAM_ENTRY(CONTEXT, cuStreamGetId, , 12000, _ptsz, (CUstream handle, unsigned long long *id),
             (handle, id))
{
    CUstream stream = stream_find(handle);

    return stream ? GIVE(id, stream->id) : CUDA_ERROR_INVALID_HANDLE;
}

/* Whether the stream may be asked about its work. Asking ruins a capture. */
static CUresult check_observable(CUstream stream)
{
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (capture_forbids_legacy(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return capture_forbids_unsafe_call() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuStreamQuery, , 2000, _ptsz, (CUstream handle), (handle))
{
    CUstream stream = stream_find(handle);
    CUresult result = check_observable(stream);

    if (result)
        return result;
    for (CUstream other = stream->context->streams; other; other = other->next)
        if ((other == stream ||
             (stream->alias == CU_STREAM_LEGACY && are_ordered(stream, other))) &&
            !operation_finished(other->last))
            return CUDA_ERROR_NOT_READY;
    return device_error();
}

STREAM_ENTRY(CONTEXT, cuStreamSynchronize, , 2000, _ptsz, (CUstream handle), (handle))
{
    CUstream stream = stream_find(handle);
    CUresult result = check_observable(stream);

    if (result)
        return result;
    return stream->alias == CU_STREAM_LEGACY ? submit(handle, NULL, true)
                                             : wait_unlocked(stream->last);
}
