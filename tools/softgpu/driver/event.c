/* Events, and the waits between streams that they make. */
#include <stdlib.h>

#include "base/clock.h"
#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/graph.h"

#if CUDA_VERSION < 12080
typedef PFN_cuEventElapsedTime_v2000 PFN_cuEventElapsedTime_v12080;
#endif

struct CUevent_st {
    struct object object;
    unsigned flags;
    struct operation *record;
    struct capture_mark mark; /* instead, if it was last recorded in a capture */
};

static void finish_event(void *object)
{
    operation_release(((CUevent)object)->record);
    free(object);
}

static const struct kind event_kind = {finish_event};

ENTRY(CONTEXT, cuEventCreate, , 2000, (CUevent * event, unsigned flags), (event, flags))
{
    if (!event || flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    *event = object_create(&event_kind, sizeof **event, context_current());
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuEventDestroy, _v2, 4000, (CUevent event), (event))
{
    if (!object_find(&event_kind, event))
        return CUDA_ERROR_INVALID_HANDLE;
    object_destroy(event);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuEventRecord, , 2000, _ptsz, (CUevent event, CUstream handle),
             (event, handle))
{
    CUstream stream = stream_find(handle);

    if (!stream || !object_find(&event_kind, event) || event->object.owner != stream->object.owner)
        return CUDA_ERROR_INVALID_HANDLE;

    CUresult result = stream_submit(stream, NULL, NULL);
    if (result)
        return result;
    operation_release(event->record);
    event->record = stream->capture ? NULL : operation_hold(stream->last);
    event->mark = capture_mark(stream);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuStreamWaitEvent, , 3020, _ptsz,
             (CUstream handle, CUevent event, unsigned flags), (handle, event, flags))
{
    CUstream stream = stream_find(handle);

    if (!stream || !object_find(&event_kind, event))
        return CUDA_ERROR_INVALID_HANDLE;
    if (flags == CU_EVENT_WAIT_EXTERNAL && stream->capture)
        return capture_action(
            stream, &(struct action){.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .event = event});
    if (flags)
        return flags == CU_EVENT_WAIT_EXTERNAL ? CUDA_ERROR_ILLEGAL_STATE
                                               : CUDA_ERROR_INVALID_VALUE;
    if (event->mark.capture)
        return capture_join(stream, event->mark);
    if (stream->capture && event->record)
        return capture_ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return stream_submit(stream, NULL, event->record);
}

STREAM_ENTRY(CONTEXT, cuEventRecordWithFlags, , 11010, _ptsz,
             (CUevent event, CUstream handle, unsigned flags), (event, handle, flags))
{
    CUstream stream = stream_find(handle);

    if (!flags || !stream)
        return do_cuEventRecord(event, handle);
    if (flags != CU_EVENT_RECORD_EXTERNAL)
        return CUDA_ERROR_INVALID_VALUE;
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    return capture_action(
        stream, &(struct action){.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = event});
}

bool event_exists(CUevent event)
{
    return object_find(&event_kind, event);
}

CUresult event_record(CUevent event, CUstream stream)
{
    return do_cuEventRecord(event, stream);
}

CUresult event_wait(CUevent event, CUstream stream)
{
    return event_exists(event) ? stream_submit(stream, NULL, event->record)
                               : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult check_observable(CUevent event)
{
    if (!object_find(&event_kind, event))
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->mark.capture)
        return capture_ruin(capture_find(event->mark), CUDA_ERROR_CAPTURED_EVENT);
    return capture_forbids_unsafe_call() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuEventQuery, , 2000, (CUevent event), (event))
{
    CUresult result = check_observable(event);

    if (result)
        return result;
    return operation_finished(event->record) ? device_error() : CUDA_ERROR_NOT_READY;
}

ENTRY(HEALTHY, cuEventSynchronize, , 2000, (CUevent event), (event))
{
    CUresult result = check_observable(event);

    return result ? result : wait_unlocked(event->record);
}

static CUresult check_timed(CUevent event)
{
    CUresult result = do_cuEventQuery(event);

    if (result == CUDA_SUCCESS && (!event->record || event->flags & CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_HANDLE;
    return result;
}

ENTRY(HEALTHY, cuEventElapsedTime, _v2, 12080, (float *milliseconds, CUevent start, CUevent end),
      (milliseconds, start, end))
{
    CUresult result = check_timed(start);

    if (result || (result = check_timed(end)))
        return result;

    int64_t elapsed =
        (int64_t)(operation_finished(end->record) - operation_finished(start->record));
    return GIVE(milliseconds, (float)elapsed / (float)NS_PER_MS);
}

ENTRY(HEALTHY, cuEventElapsedTime, , 2000, (float *milliseconds, CUevent start, CUevent end),
      (milliseconds, start, end))
{
    return do_cuEventElapsedTime_v2(milliseconds, start, end);
}
