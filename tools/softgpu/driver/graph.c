/* Captured graphs. Their nodes run one after another, in the order in which they were captured. */
#include <stdlib.h>

#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/machine/settings.h"

/* Graphs and their executable copies are both this. */
struct CUgraph_st {
    struct object object;
    struct work **steps;
    size_t count;
};

static void finish_graph(void *object)
{
    CUgraph graph = object;

    for (size_t i = 0; i < graph->count; i++)
        free(graph->steps[i]);
    free(graph->steps);
    free(graph);
}

static const struct kind graph_kind = {finish_graph}, executable_kind = {finish_graph};

CUgraph graph_create(void)
{
    return object_create(&graph_kind, sizeof(struct CUgraph_st), NULL);
}

void graph_append(CUgraph graph, struct work *work)
{
    graph->steps = must_have(reallocarray(graph->steps, graph->count + 1, sizeof(void *)));
    graph->steps[graph->count++] = work;
}

static CUresult destroy(const struct kind *kind, void *handle)
{
    if (!object_find(kind, handle))
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(handle);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY | IDLE, cuGraphDestroy, , 10000, (CUgraph graph), (graph))
{
    return destroy(&graph_kind, graph);
}

ENTRY(HEALTHY | IDLE, cuGraphExecDestroy, , 10000, (CUgraphExec executable), (executable))
{
    return destroy(&executable_kind, executable);
}

ENTRY(CONTEXT | IDLE, cuGraphInstantiateWithFlags, , 11040,
      (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
      (executable, graph, flags))
{
    if (!executable || !object_find(&graph_kind, graph))
        return CUDA_ERROR_INVALID_VALUE;
    if (flags)
        return lacks("cuGraphInstantiateWithFlags with flags");

    CUgraph copy = object_create(&executable_kind, sizeof *copy, context_current());
    for (size_t i = 0; i < graph->count; i++)
        graph_append(copy, work_copy(graph->steps[i]));
    return GIVE(executable, (CUgraphExec)copy);
}

STREAM_ENTRY(CONTEXT, cuGraphLaunch, , 10000, _ptsz, (CUgraphExec executable, CUstream stream),
             (executable, stream))
{
    CUgraph graph = object_find(&executable_kind, executable);
    CUresult result = graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    for (size_t i = 0; !result && i < graph->count; i++)
        result = submit(stream, work_copy(graph->steps[i]), false);
    return result || !machine.launches_block ? result : submit(stream, NULL, true);
}
