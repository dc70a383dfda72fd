#include "tools/softgpu/driver/capture.h"

#include <stdlib.h>

#include "tools/softgpu/driver/graph.h"

struct capture {
    struct capture *next;
    uint64_t id;
    CUstream origin;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool ruined;
    CUgraph graph;
    struct nodes *points; /* each holds the nodes that come just before it; the first holds none */
    size_t count;
    struct nodes captured; /* not those that the client added to the graph meanwhile */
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

/* Moves the stream to a new point, which has no nodes before it yet. */
static struct nodes *advance(CUstream stream)
{
    struct capture *capture = stream->capture;

    capture->points =
        must_have(reallocarray(capture->points, capture->count + 1, sizeof(struct nodes)));
    capture->points[capture->count] = (struct nodes){0};
    stream->last_node = capture->count++;
    return &capture->points[stream->last_node];
}

CUresult capture_action(CUstream stream, const struct action *action)
{
    struct capture *capture = stream->capture;
    struct nodes before = capture->points[stream->last_node];
    CUgraphNode node;

    if (capture->ruined)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

    CUresult result = graph_add(&node, capture->graph, before.items, before.count, *action);
    if (result)
        return result;
    nodes_add(&capture->captured, node);
    nodes_add(advance(stream), node);
    return CUDA_SUCCESS;
}

CUresult capture_record(CUstream stream, struct work *work, size_t joined)
{
    struct capture *capture = stream->capture;
    struct action action;
    CUresult result = capture->ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;

    if (!result && work) {
        result = action_describe(work, &action)
                     ? capture_action(stream, &action)
                     : capture_ruin(capture, lacks("the capture of this kind of work"));
    } else if (!result && joined) {
        struct nodes sides[] = {capture->points[stream->last_node], capture->points[joined]};
        struct nodes *both = advance(stream);
        for (size_t side = 0; side < COUNT_OF(sides); side++)
            for (size_t i = 0; i < sides[side].count; i++)
                if (!nodes_hold(both, sides[side].items[i]))
                    nodes_add(both, sides[side].items[i]);
    }
    free(work);
    return result;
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
        free(capture->points[i].items);
    if (capture->graph)
        object_destroy(capture->graph);
    free(capture->points);
    free(capture->captured.items);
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
        .graph = graph_create(),
        .points = allocate(sizeof(struct nodes)),
        .count = 1,
    };
    stream->capture->graph->borrowed = stream->capture->graph->capturing = true;
    captures = stream->capture;
    return CUDA_SUCCESS;
}

/* Whether all the work comes before the end of the stream that began the capture. */
static bool all_joined(const struct capture *capture)
{
    bool *joined = allocate(capture->graph->nodes.count + 1), all = true;
    const struct nodes *before = &capture->points[capture->origin->last_node];

    for (size_t i = capture->captured.count; all && i-- > 0;) {
        for (size_t k = 0; k < before->count; k++)
            joined[before->items[k]->index] = true;
        all = joined[capture->captured.items[i]->index];
        before = &capture->captured.items[i]->parents;
    }
    free(joined);
    return all;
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
    *graph = capture->graph;
    (*graph)->borrowed = (*graph)->capturing = false;
    capture->graph = NULL;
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

STREAM_ENTRY(CONTEXT, cuStreamGetCaptureInfo, _v2, 11030, _ptsz,
             (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
              const CUgraphNode **before, size_t *count),
             (handle, status, id, graph, before, count))
{
    CUresult result = do_cuStreamIsCapturing(handle, status);

    if (result || *status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return result;

    CUstream stream = stream_find(handle);
    const struct nodes *point = &stream->capture->points[stream->last_node];
    (void)GIVE(id, stream->capture->id);
    (void)GIVE(graph, stream->capture->graph);
    (void)GIVE(before, point->items);
    (void)GIVE(count, point->count);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuStreamGetCaptureInfo, , 10010, _ptsz,
             (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id), (handle, status, id))
{
    return do_cuStreamGetCaptureInfo_v2(handle, status, id, NULL, NULL, NULL);
}

#if CUDA_VERSION >= 12030
STREAM_ENTRY(CONTEXT, cuStreamGetCaptureInfo, _v3, 12030, _ptsz,
             (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
              const CUgraphNode **before, const CUgraphEdgeData **edges, size_t *count),
             (handle, status, id, graph, before, edges, count))
{
    static const CUgraphEdgeData plain[1024];
    size_t found = 0;

    if (edges && !before)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = do_cuStreamGetCaptureInfo_v2(handle, status, id, graph, before, &found);
    if (edges && found > COUNT_OF(plain))
        return lacks("the data of so many edges");
    (void)GIVE(edges, plain);
    (void)GIVE(count, found);
    return result;
}
#endif

ENTRY(NOTHING, cuThreadExchangeStreamCaptureMode, , 10010, (CUstreamCaptureMode * mode), (mode))
{
    CUstreamCaptureMode previous = thread_mode;

    if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    thread_mode = *mode;
    return GIVE(mode, previous);
}
