#include "tools/softgpu/driver/capture.h"

#include <stdlib.h>

struct node {
    struct work *work;
    size_t parents[2];
    bool joined;
};

struct capture {
    struct capture *next;
    uint64_t id;
    CUstream origin;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool ruined;
    struct node *nodes; /* the first is the start, which stands for no parent */
    size_t count;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct capture_mark capture_mark(CUstream stream)
{
    return (struct capture_mark){stream->capture ? stream->capture->id : 0, stream->last_node};
}

struct capture *capture_find(struct capture_mark mark)
{
    struct capture *capture = captures;

    while (capture && capture->id != mark.capture)
        capture = capture->next;
    return capture;
}

CUresult capture_ruin(struct capture *capture, CUresult error)
{
    if (capture)
        capture->ruined = true;
    return error;
}

CUresult capture_record(CUstream stream, struct work *work, size_t joined)
{
    struct capture *capture = stream->capture;

    if (capture->ruined) {
        free(work);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    capture->nodes =
        must_have(reallocarray(capture->nodes, capture->count + 1, sizeof(struct node)));
    capture->nodes[capture->count] = (struct node){work, {stream->last_node, joined}, false};
    stream->last_node = capture->count++;
    return CUDA_SUCCESS;
}

CUresult capture_join(CUstream stream, struct capture_mark mark)
{
    struct capture *capture = capture_find(mark);

    if (!capture || capture->origin->context != stream->context)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->alias == CU_STREAM_LEGACY)
        return capture_ruin(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return capture_ruin(stream->capture,
                            capture_ruin(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    stream->capture = capture;
    return capture_record(stream, NULL, mark.node);
}

static void end(struct capture *capture)
{
    struct capture **link = &captures;

    for (CUstream stream = capture->origin->context->streams; stream; stream = stream->next) {
        if (stream->capture == capture) {
            stream->capture = NULL;
            stream->last_node = 0;
        }
    }
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (size_t i = 0; i < capture->count; i++)
        free(capture->nodes[i].work);
    free(capture->nodes);
    free(capture);
}

void capture_abandon(CUstream stream)
{
    if (stream->capture && stream->capture->origin == stream)
        end(stream->capture);
    stream->capture = NULL;
}

bool capture_forbids_unsafe_call(void)
{
    bool forbidden = false;

    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        bool both_global = capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (both_global || (pthread_equal(capture->thread, pthread_self()) &&
                            capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED))
            forbidden = capture->ruined = true;
    }
    return forbidden;
}

bool capture_forbids_waiting(CUcontext context)
{
    bool forbidden = false;

    for (struct capture *capture = captures; capture; capture = capture->next)
        if (capture->origin->context == context)
            forbidden = capture->ruined = true;
    return forbidden;
}

/* A capture that using this stream would implicitly depend on, or NULL. */
static struct capture *implied_capture(CUstream stream)
{
    if (stream->alias != CU_STREAM_LEGACY)
        return NULL;
    for (CUstream other = stream->context->streams; other; other = other->next)
        if (other->capture && !(other->flags & CU_STREAM_NON_BLOCKING))
            return other->capture;
    return NULL;
}

bool capture_forbids_legacy(CUstream stream)
{
    struct capture *capture = implied_capture(stream);

    capture_ruin(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return capture;
}

STREAM_ENTRY(CONTEXT, cuStreamBeginCapture, _v2, 10010, _ptsz,
             (CUstream handle, CUstreamCaptureMode mode), (handle, mode))
{
    static uint64_t begun;
    CUstream stream = stream_find(handle);

    if (!stream || (unsigned)mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return stream ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    if (stream->alias == CU_STREAM_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;

    stream->capture = allocate(sizeof *stream->capture);
    *stream->capture = (struct capture){
        .next = captures,
        .id = ++begun,
        .origin = stream,
        .thread = pthread_self(),
        .mode = mode,
        .nodes = allocate(sizeof(struct node)),
        .count = 1,
    };
    captures = stream->capture;
    return CUDA_SUCCESS;
}

/* Whether all the work comes before the end of the stream that began the capture. */
static bool all_joined(struct capture *capture)
{
    capture->nodes[capture->origin->last_node].joined = true;
    for (size_t i = capture->count; i-- > 0;) {
        const struct node *node = &capture->nodes[i];
        if (node->joined)
            capture->nodes[node->parents[0]].joined = capture->nodes[node->parents[1]].joined =
                true;
        else if (node->work)
            return false;
    }
    return true;
}

static CUresult make_graph(struct capture *capture, CUgraph *graph)
{
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (capture->ruined)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (!all_joined(capture))
        return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    *graph = graph_create();
    for (size_t i = 0; i < capture->count; i++)
        if (capture->nodes[i].work)
            graph_append(*graph, work_copy(capture->nodes[i].work));
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuStreamEndCapture, , 10000, _ptsz, (CUstream handle, CUgraph *graph),
             (handle, graph))
{
    CUstream stream = stream_find(handle);

    if (!stream || !graph)
        return stream ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    *graph = NULL;
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture->origin != stream)
        return capture_ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);

    CUresult result = make_graph(stream->capture, graph);
    end(stream->capture);
    return result;
}

STREAM_ENTRY(CONTEXT, cuStreamIsCapturing, , 10000, _ptsz,
             (CUstream handle, CUstreamCaptureStatus *status), (handle, status))
{
    CUstream stream = stream_find(handle);

    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (implied_capture(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return GIVE(status, !stream->capture          ? CU_STREAM_CAPTURE_STATUS_NONE
                        : stream->capture->ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

ENTRY(NOTHING, cuThreadExchangeStreamCaptureMode, , 10010, (CUstreamCaptureMode * mode), (mode))
{
    CUstreamCaptureMode previous = thread_mode;

    if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    thread_mode = *mode;
    return GIVE(mode, previous);
}
