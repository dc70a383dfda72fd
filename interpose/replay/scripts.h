/* What replay keeps of an executable graph. Only a call that is held may use these. */
#ifndef INTERPOSE_REPLAY_SCRIPTS_H
#define INTERPOSE_REPLAY_SCRIPTS_H

#include "interpose/memory/spans.h"
#include "interpose/replay/transfers.h"

#define NO_NODE SIZE_MAX

/* A node that copies from or to the host, and so needs attention at every launch. */
struct graph_copy {
    size_t node;  /* its number, or that of the node whose child graph it is in */
    bool is_last; /* no node comes after it */
    struct transfer transfer;
};

struct node_state {
    uint64_t kernel; /* the subject of its last update, or 0 */
    struct deferred_update *deferred;
};

struct script {
    struct span exec;
    uint64_t number; /* among the executable graphs so far */
    struct numbered_node *nodes;
    struct node_state *states; /* by number */
    size_t node_count;
    struct graph_copy *copies;
    size_t copy_count, copy_capacity;
    struct answer *answers; /* room for one for each copy */
    bool is_renumbered;     /* its copies come from another graph than its nodes */
};

/* Adds all of a graph to the call's digests. NULL: the call has a doubt that says why not. */
struct script *script_make(struct call *call, CUgraph graph);
void script_free(struct script *script);

/* The place of a node among those of the graph that was instantiated, or NO_NODE. */
size_t script_number_node(const struct script *script, CUgraphNode node);

/* These two add to the call's digests, for a node or its update. */
struct transfer digest_copy_node(struct call *call, const CUDA_MEMCPY3D *copy);
void digest_memset_node(struct call *call, const CUDA_MEMSET_NODE_PARAMS *memset);

#endif
