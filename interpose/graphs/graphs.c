#include "interpose/graphs/graphs.h"

#include "interpose/graphs/walk.h"
#include "interpose/program/trace.h"

void graph_instantiated(CUgraphExec exec, CUgraph graph, uint64_t flags)
{
    if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
        trace_give_up("kernels can launch a graph (CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)");
    exec_follow(exec, graph);
}

void graph_kernel_set(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *to)
{
    struct effects effects = {0};
    walk_kernel(node, to, &effects);
    exec_set_node(exec, node, &effects);
}

void graph_copy_set(CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *copy)
{
    struct effects effects = {0};
    effects_add_write(&effects, target_of_copy_3d(copy));
    exec_set_node(exec, node, &effects);
}

void graph_memset_set(CUgraphExec exec, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *memset)
{
    struct effects effects = {0};
    walk_memset(memset, &effects);
    exec_set_node(exec, node, &effects);
}

void graph_operations_set(CUgraphExec exec, CUgraphNode node,
                          const CUstreamBatchMemOpParams *operations, unsigned count)
{
    struct effects effects = {0};
    walk_operations(operations, count, &effects);
    exec_set_node(exec, node, &effects);
}

void graph_child_set(CUgraphExec exec, CUgraphNode node, CUgraph child)
{
    struct effects effects = {0};
    walk_graph(child, &effects);
    exec_set_node(exec, node, &effects);
}

/* False: this build does not know that kind of node. */
static bool set_known_kind(CUgraphExec exec, CUgraphNode node,
                           const struct CUgraphNodeParams_st *to)
{
#if CUDA_VERSION >= 12020
    switch (to->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        graph_kernel_set(exec, node,
                         &(CUDA_KERNEL_NODE_PARAMS_v2){.func = to->kernel.func,
                                                       .kern = to->kernel.kern,
                                                       .ctx = to->kernel.ctx});
        return true;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        graph_copy_set(exec, node, &to->memcpy.copyParams);
        return true;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        graph_memset_set(exec, node,
                         &(CUDA_MEMSET_NODE_PARAMS){.dst = to->memset.dst,
                                                    .pitch = to->memset.pitch,
                                                    .elementSize = to->memset.elementSize,
                                                    .width = to->memset.width,
                                                    .height = to->memset.height});
        return true;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        graph_operations_set(exec, node, to->memOp.paramArray, to->memOp.count);
        return true;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        graph_child_set(exec, node, to->graph.graph);
        return true;
    default:
        return node_type_is_harmless(to->type);
    }
#else
    (void)exec, (void)node, (void)to;
    return false;
#endif
}

void graph_node_set(CUgraphExec exec, CUgraphNode node, const struct CUgraphNodeParams_st *to)
{
    if (set_known_kind(exec, node, to))
        return;
    struct effects effects = {0};
    effects_make_opaque(&effects, "a graph with an unknown update (cuGraphExecNodeSetParams)");
    exec_set_node(exec, node, &effects);
}
