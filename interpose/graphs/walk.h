/* Finding the effects of nodes, by asking the driver. A question that it refuses means opaque. */
#ifndef INTERPOSE_GRAPHS_WALK_H
#define INTERPOSE_GRAPHS_WALK_H

#include "interpose/graphs/effects.h"

/* The caller frees `nodes`. After a failure there are none, and `effects` is opaque. */
size_t walk_list(CUgraph graph, CUgraphNode **nodes, struct effects *effects);

/* These add to `effects`. */
void walk_graph(CUgraph graph, struct effects *effects);
void walk_node(CUgraphNode node, struct effects *effects);
void walk_memset(const CUDA_MEMSET_NODE_PARAMS *memset, struct effects *effects);
void walk_operations(const CUstreamBatchMemOpParams *operations, unsigned count,
                     struct effects *effects);

/* `update` is what `node` is to run in place of its own kernel, or NULL. */
void walk_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *update,
                 struct effects *effects);

bool node_type_is_harmless(CUgraphNodeType type);

#endif
