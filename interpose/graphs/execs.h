/* The effects of each executable graph, node by node. Any thread may call. */
#ifndef INTERPOSE_GRAPHS_EXECS_H
#define INTERPOSE_GRAPHS_EXECS_H

#include "interpose/graphs/effects.h"

/* From now on `exec` does what `graph` does now. */
void exec_follow(CUgraphExec exec, CUgraph graph);

/* Takes over `effects`, in place of what `node` was last known to do. */
void exec_set_node(CUgraphExec exec, CUgraphNode node, struct effects *effects);

void exec_report(CUgraphExec exec);
void exec_forget(CUgraphExec exec);

#endif
