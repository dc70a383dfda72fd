/* The shape of a graph: its nodes and edges. */
#include "tools/softgpu/driver/graph.h"

bool nodes_hold(const struct nodes *nodes, CUgraphNode node)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i] == node)
            return true;
    return false;
}

void nodes_add(struct nodes *nodes, CUgraphNode node)
{
    if (!array_reserve(&nodes->items, &nodes->capacity, nodes->count + 1, sizeof(void *)))
        must_have(NULL);
    nodes->items[nodes->count++] = node;
}

static void nodes_remove(struct nodes *nodes, CUgraphNode node)
{
    size_t kept = 0;

    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i] != node)
            nodes->items[kept++] = nodes->items[i];
    nodes->count = kept;
}

static void finish_graph(void *object)
{
    free(((CUgraph)object)->nodes.items);
    free(object);
}

static void finish_node(void *object)
{
    CUgraphNode node = object;

    action_release(&node->action);
    free(node->parents.items);
    free(node);
}

static const struct kind graph_kind = {finish_graph}, node_kind = {finish_node};

CUgraph graph_create(void)
{
    return object_create(&graph_kind, sizeof(struct CUgraph_st), NULL);
}

CUgraph graph_find(CUgraph handle)
{
    return object_find(&graph_kind, handle);
}

CUgraphNode node_find(CUgraphNode handle)
{
    return object_find(&node_kind, handle);
}

static bool belongs(CUgraphNode node, CUgraph graph)
{
    return node_find(node) && node->object.owner == &graph->object;
}

static CUgraphNode node_create(CUgraph graph, struct action adopted)
{
    static uint64_t created;
    CUgraphNode node = object_create(&node_kind, sizeof *node, graph);

    node->id = ++created;
    node->index = graph->nodes.count;
    node->action = adopted;
    nodes_add(&graph->nodes, node);
    return node;
}

CUgraph graph_clone(CUgraph graph)
{
    CUgraph clone = graph_create();
    CUgraphNode *nodes = graph->nodes.items;

    for (size_t i = 0; i < graph->nodes.count; i++)
        node_create(clone, action_copy(&nodes[i]->action))->origin = nodes[i]->id;
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (size_t k = 0; k < nodes[i]->parents.count; k++)
            nodes_add(&clone->nodes.items[i]->parents,
                      clone->nodes.items[nodes[i]->parents.items[k]->index]);
    return clone;
}

CUresult graph_add(CUgraphNode *added, CUgraph graph, const CUgraphNode *parents, size_t count,
                   struct action action)
{
    if (!added || !graph_find(graph) || (count && !parents))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        struct nodes earlier = {(CUgraphNode *)parents, i, i};
        if (!belongs(parents[i], graph) || nodes_hold(&earlier, parents[i]))
            return CUDA_ERROR_INVALID_VALUE;
    }

    CUresult result = action_adopt(&action);
    if (result)
        return result;

    CUgraphNode node = node_create(graph, action);
    for (size_t i = 0; i < count; i++)
        nodes_add(&node->parents, parents[i]);
    return GIVE(added, node);
}

ENTRY(HEALTHY, cuGraphCreate, , 10000, (CUgraph * graph, unsigned flags), (graph, flags))
{
    return flags ? CUDA_ERROR_INVALID_VALUE : GIVE(graph, graph_create());
}

ENTRY(HEALTHY | IDLE, cuGraphDestroy, , 10000, (CUgraph graph), (graph))
{
    if (!graph_find(graph) || graph->borrowed)
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(graph);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphClone, , 10000, (CUgraph * clone, CUgraph graph), (clone, graph))
{
    return graph_find(graph) ? GIVE(clone, graph_clone(graph)) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphNodeFindInClone, , 10000,
      (CUgraphNode * found, CUgraphNode node, CUgraph clone), (found, node, clone))
{
    for (size_t i = 0; node_find(node) && graph_find(clone) && i < clone->nodes.count; i++)
        if (clone->nodes.items[i]->origin == node->id)
            return GIVE(found, clone->nodes.items[i]);
    return CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphDestroyNode, , 10000, (CUgraphNode node), (node))
{
    CUgraph graph = node_find(node) ? (CUgraph)node->object.owner : NULL;

    if (!graph || graph->capturing)
        return CUDA_ERROR_INVALID_VALUE;
    nodes_remove(&graph->nodes, node);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        graph->nodes.items[i]->index = i;
        nodes_remove(&graph->nodes.items[i]->parents, node);
    }
    object_destroy(node);
    return CUDA_SUCCESS;
}

/* Changes all the edges, or none. Cycles are found only when the graph is instantiated. */
static CUresult change_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                             size_t count, bool adding)
{
    if (!graph_find(graph) || (count && (!from || !to)))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        if (!belongs(from[i], graph) || !belongs(to[i], graph) || from[i] == to[i] ||
            nodes_hold(&to[i]->parents, from[i]) == adding)
            return CUDA_ERROR_INVALID_VALUE;
        for (size_t k = 0; k < i; k++)
            if (from[k] == from[i] && to[k] == to[i])
                return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t i = 0; i < count; i++)
        (adding ? nodes_add : nodes_remove)(&to[i]->parents, from[i]);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphAddDependencies, , 10000,
      (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count),
      (graph, from, to, count))
{
    return change_edges(graph, from, to, count, true);
}

ENTRY(HEALTHY, cuGraphRemoveDependencies, , 10000,
      (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count),
      (graph, from, to, count))
{
    return change_edges(graph, from, to, count, false);
}

#if CUDA_VERSION >= 12030
CUresult check_plain_edges(const CUgraphEdgeData *edges, size_t count)
{
    for (size_t i = 0; edges && i < count; i++)
        if (memcmp(&edges[i], &(CUgraphEdgeData){0}, sizeof *edges) != 0)
            return lacks("graph edges that carry data");
    return CUDA_SUCCESS;
}

#define EDGES_ENTRY(name)                                                 \
    ENTRY(HEALTHY, name, _v2, 12030,                                      \
          (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, \
           const CUgraphEdgeData *edges, size_t count),                   \
          (graph, from, to, edges, count))                                \
    {                                                                     \
        CUresult result = check_plain_edges(edges, count);                \
        return result ? result : do_##name(graph, from, to, count);       \
    }

EDGES_ENTRY(cuGraphAddDependencies)
EDGES_ENTRY(cuGraphRemoveDependencies)
#endif
