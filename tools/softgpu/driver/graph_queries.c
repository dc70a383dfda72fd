/* The queries that walk a graph. */
#include "tools/softgpu/driver/graph.h"

/* With no array it gives the count. An array that is too long is padded with NULL. */
static CUresult give_nodes(const struct nodes *nodes, CUgraphNode *out, size_t *count)
{
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; out && i < *count; i++)
        out[i] = i < nodes->count ? nodes->items[i] : NULL;
    *count = out ? min_u64(*count, nodes->count) : nodes->count;
    return CUDA_SUCCESS;
}

/* Gives the nodes that have this parent, or the roots if it is NULL. */
static CUresult give_children(CUgraph graph, CUgraphNode parent, CUgraphNode *out, size_t *count)
{
    struct nodes children = {0};

    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.items[i];
        if (parent ? nodes_hold(&node->parents, parent) : !node->parents.count)
            nodes_add(&children, node);
    }

    CUresult result = give_nodes(&children, out, count);
    free(children.items);
    return result;
}

ENTRY(HEALTHY, cuGraphGetNodes, , 10000, (CUgraph graph, CUgraphNode *nodes, size_t *count),
      (graph, nodes, count))
{
    return graph_find(graph) ? give_nodes(&graph->nodes, nodes, count) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphGetRootNodes, , 10000, (CUgraph graph, CUgraphNode *nodes, size_t *count),
      (graph, nodes, count))
{
    return graph_find(graph) ? give_children(graph, NULL, nodes, count) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphNodeGetType, , 10000, (CUgraphNode node, CUgraphNodeType *type), (node, type))
{
    return node_find(node) ? GIVE(type, node->action.type) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphNodeGetDependencies, , 10000,
      (CUgraphNode node, CUgraphNode *nodes, size_t *count), (node, nodes, count))
{
    return node_find(node) ? give_nodes(&node->parents, nodes, count) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphNodeGetDependentNodes, , 10000,
      (CUgraphNode node, CUgraphNode *nodes, size_t *count), (node, nodes, count))
{
    return node_find(node) ? give_children((CUgraph)node->object.owner, node, nodes, count)
                           : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(HEALTHY, cuGraphGetEdges, , 10000,
      (CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count), (graph, from, to, count))
{
    struct nodes tails = {0}, heads = {0};

    if (!graph_find(graph) || !count || !from != !to)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.items[i];
        for (size_t k = 0; k < node->parents.count; k++) {
            nodes_add(&tails, node->parents.items[k]);
            nodes_add(&heads, node);
        }
    }
    give_nodes(&tails, from, &(size_t){*count});
    give_nodes(&heads, to, count);
    free(tails.items);
    free(heads.items);
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12030
/* Completes a query that has given `count` edges into `nodes`. All edges are plain. */
static CUresult give_edge_data(CUresult result, const CUgraphNode *nodes, CUgraphEdgeData *edges,
                               const size_t *count)
{
    if (result || !edges)
        return result;
    if (!nodes)
        return CUDA_ERROR_INVALID_VALUE;
    memset(edges, 0, *count * sizeof *edges);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphNodeGetDependencies, _v2, 12030,
      (CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count),
      (node, nodes, edges, count))
{
    return give_edge_data(do_cuGraphNodeGetDependencies(node, nodes, count), nodes, edges, count);
}

ENTRY(HEALTHY, cuGraphNodeGetDependentNodes, _v2, 12030,
      (CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count),
      (node, nodes, edges, count))
{
    return give_edge_data(do_cuGraphNodeGetDependentNodes(node, nodes, count), nodes, edges, count);
}

ENTRY(HEALTHY, cuGraphGetEdges, _v2, 12030,
      (CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *edges, size_t *count),
      (graph, from, to, edges, count))
{
    return give_edge_data(do_cuGraphGetEdges(graph, from, to, count), from, edges, count);
}
#endif
