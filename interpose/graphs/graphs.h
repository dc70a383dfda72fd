/* The effects of interpose/table/graphs.def. */
#ifndef INTERPOSE_GRAPHS_GRAPHS_H
#define INTERPOSE_GRAPHS_GRAPHS_H

#include "interpose/graphs/execs.h"
#include "interpose/table/contract.h"

void graph_instantiated(CUgraphExec exec, CUgraph graph, uint64_t flags);

void graph_kernel_set(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *to);
void graph_copy_set(CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *copy);
void graph_memset_set(CUgraphExec exec, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *memset);
void graph_operations_set(CUgraphExec exec, CUgraphNode node,
                          const CUstreamBatchMemOpParams *operations, unsigned count);
void graph_child_set(CUgraphExec exec, CUgraphNode node, CUgraph child);
void graph_node_set(CUgraphExec exec, CUgraphNode node, const struct CUgraphNodeParams_st *to);

#endif
