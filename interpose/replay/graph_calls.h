/* The rules for making, updating and launching executable graphs. Streams are as MEANT. */
#ifndef INTERPOSE_REPLAY_GRAPH_CALLS_H
#define INTERPOSE_REPLAY_GRAPH_CALLS_H

#include "interpose/replay/call.h"
#include "interpose/table/contract.h"

void instantiates(struct call *call, const CUgraphExec *made, CUgraph graph);
void updates_graph(struct call *call, CUgraphExec exec, CUgraph graph);

/* For a call after which the handle of a node or a kernel may be no good. */
void ends_handles(struct call *call);
void destroys_exec(struct call *call, CUgraphExec exec);
void launches_exec(struct call *call, CUgraphExec exec, CUstream stream);

void sets_kernel(struct call *call, CUgraphExec exec, CUgraphNode node,
                 const CUDA_KERNEL_NODE_PARAMS_v1 *to);
void sets_kernel_v2(struct call *call, CUgraphExec exec, CUgraphNode node,
                    const CUDA_KERNEL_NODE_PARAMS_v2 *to);
void sets_copy(struct call *call, CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *to);
void sets_memset(struct call *call, CUgraphExec exec, CUgraphNode node,
                 const CUDA_MEMSET_NODE_PARAMS *to);
void sets_node(struct call *call, CUgraphExec exec, CUgraphNode node,
               const struct CUgraphNodeParams_st *to);
void enables_node(struct call *call, CUgraphExec exec, CUgraphNode node, bool enabled);

#endif
