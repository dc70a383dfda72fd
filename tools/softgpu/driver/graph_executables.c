/* Executable graphs: private copies of graphs, and their launches. */
#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/machine/settings.h"

struct CUgraphExec_st {
    struct object object; /* owned by its context */
    CUgraph graph;
    cuuint64_t flags;
    struct operation *last_launch;
};

static void finish_executable(void *object)
{
    CUgraphExec executable = object;

    object_destroy(executable->graph);
    operation_release(executable->last_launch);
    free(executable);
}

static const struct kind executable_kind = {finish_executable};

enum visit {
    UNSEEN,
    ENTERED,
    ORDERED,
};

static bool order_graph(CUgraph graph, struct nodes *order);

/* Appends a node's ancestors and then the node, walking with a list: chains can be very long. */
static bool order_node(CUgraphNode last, enum visit *visits, struct nodes *order)
{
    struct nodes path = {0};
    bool acyclic = true;

    for (nodes_add(&path, last); acyclic && path.count;) {
        CUgraphNode node = path.items[path.count - 1], parent = NULL;

        visits[node->index] = ENTERED;
        for (size_t i = 0; i < node->parents.count; i++)
            if (visits[node->parents.items[i]->index] != ORDERED)
                parent = node->parents.items[i];
        if (parent) {
            acyclic = visits[parent->index] == UNSEEN;
            nodes_add(&path, parent);
            continue;
        }
        visits[node->index] = ORDERED;
        path.count--;
        if (node->action.type == CU_GRAPH_NODE_TYPE_GRAPH)
            acyclic = order_graph(node->action.child, order);
        else if (!node->disabled)
            nodes_add(order, node);
    }
    free(path.items);
    return acyclic;
}

/* The newest nodes come as early as their edges allow, so that a missing edge shows. */
static bool order_graph(CUgraph graph, struct nodes *order)
{
    enum visit *visits = allocate((graph->nodes.count + 1) * sizeof *visits);
    bool acyclic = true;

    for (size_t i = graph->nodes.count; acyclic && i-- > 0;)
        if (visits[i] == UNSEEN)
            acyclic = order_node(graph->nodes.items[i], visits, order);
    free(visits);
    return acyclic;
}

static bool is_acyclic(CUgraph graph)
{
    struct nodes order = {0};
    bool acyclic = order_graph(graph, &order);

    free(order.items);
    return acyclic;
}

ENTRY(CONTEXT | IDLE, cuGraphInstantiateWithFlags, , 11040,
      (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
      (executable, graph, flags))
{
    if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
        return lacks("graphs that the device launches");
    if (!executable || !graph_find(graph) || !is_acyclic(graph) ||
        flags & ~(unsigned)(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                            CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY))
        return CUDA_ERROR_INVALID_VALUE;
    *executable = object_create(&executable_kind, sizeof **executable, context_current());
    (*executable)->graph = graph_clone(graph);
    (*executable)->flags = flags;
    return CUDA_SUCCESS;
}

#define OLD_INSTANTIATE(suffix, version)                                              \
    ENTRY(CONTEXT | IDLE, cuGraphInstantiate, suffix, version,                        \
          (CUgraphExec * executable, CUgraph graph, CUgraphNode * culprit, char *log, \
           size_t log_bytes),                                                         \
          (executable, graph, culprit, log, log_bytes))                               \
    {                                                                                 \
        if (culprit)                                                                  \
            *culprit = NULL;                                                          \
        if (log && log_bytes)                                                         \
            *log = '\0';                                                              \
        return do_cuGraphInstantiateWithFlags(executable, graph, 0);                  \
    }

OLD_INSTANTIATE(, 10000)
OLD_INSTANTIATE(_v2, 11000)

STREAM_ENTRY(CONTEXT | IDLE, cuGraphUpload, , 11010, _ptsz,
             (CUgraphExec executable, CUstream stream), (executable, stream))
{
    if (!object_find(&executable_kind, executable))
        return CUDA_ERROR_INVALID_VALUE;
    return submit(stream, NULL, false);
}

STREAM_ENTRY(CONTEXT | IDLE, cuGraphInstantiateWithParams, , 12000, _ptsz,
             (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options),
             (executable, graph, options))
{
    cuuint64_t upload = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;

    if (!options)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result =
        options->flags & upload && !stream_find(options->hUploadStream)
            ? CUDA_ERROR_INVALID_HANDLE
            : do_cuGraphInstantiateWithFlags(executable, graph, options->flags & ~upload);
    options->hErrNode_out = NULL;
    options->result_out = !result ? CUDA_GRAPH_INSTANTIATE_SUCCESS
                          : graph_find(graph) && !is_acyclic(graph)
                              ? CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE
                              : CUDA_GRAPH_INSTANTIATE_ERROR;
    return result;
}

ENTRY(HEALTHY, cuGraphExecGetFlags, , 12000, (CUgraphExec executable, cuuint64_t *flags),
      (executable, flags))
{
    return object_find(&executable_kind, executable) ? GIVE(flags, executable->flags)
                                                     : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY | IDLE, cuGraphExecDestroy, , 10000, (CUgraphExec executable), (executable))
{
    if (!object_find(&executable_kind, executable))
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(executable);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(CONTEXT, cuGraphLaunch, , 10000, _ptsz, (CUgraphExec executable, CUstream handle),
             (executable, handle))
{
    CUstream stream = stream_find(handle);
    struct nodes order = {0};

    if (!stream || !object_find(&executable_kind, executable))
        return stream ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    CUresult result = stream_submit(stream, NULL, executable->last_launch);
    order_graph(executable->graph, &order);
    for (size_t i = 0; !result && i < order.count; i++)
        result = action_submit(&order.items[i]->action, stream);
    free(order.items);
    operation_release(executable->last_launch);
    executable->last_launch = operation_hold(stream->last);
    return result || !machine.launches_block ? result : wait_unlocked(stream->last);
}

static CUgraphNode find_copy(CUgraph graph, CUgraphNode original)
{
    CUgraphNode found = NULL;

    for (size_t i = 0; !found && i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.items[i];
        if (node->origin == original->id)
            found = node;
        else if (node->action.type == CU_GRAPH_NODE_TYPE_GRAPH)
            found = find_copy(node->action.child, original);
    }
    return found;
}

CUgraphNode executable_node(CUgraphExec executable, CUgraphNode node)
{
    return object_find(&executable_kind, executable) && node_find(node)
               ? find_copy(executable->graph, node)
               : NULL;
}

CUgraph executable_graph(CUgraphExec executable)
{
    return object_find(&executable_kind, executable) ? executable->graph : NULL;
}
