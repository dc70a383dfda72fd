/*
 * Updates to kernel nodes that a replay has put off. A program may make hundreds for each token, of
 * which only each node's last will ever be launched. Only a call that is replayed may use these.
 */
#ifndef INTERPOSE_REPLAY_BACKLOG_H
#define INTERPOSE_REPLAY_BACKLOG_H

#include <cuda.h>
#include <stdbool.h>

struct deferred_update;

/* Replaces what `*kept` held, if anything. False: the update must be made now. */
bool backlog_add(struct deferred_update **kept, CUgraphExec exec, CUgraphNode node,
                 const CUDA_KERNEL_NODE_PARAMS_v1 *kernel);

/* Makes them all, and clears each `*kept`. */
int backlog_flush(void);

#endif
