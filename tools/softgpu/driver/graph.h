/* Graphs: nodes, each with one action and the nodes that must come before it. */
#ifndef SOFTGPU_DRIVER_GRAPH_H
#define SOFTGPU_DRIVER_GRAPH_H

#include "tools/softgpu/driver/stream.h"

/* What a node does, as its client describes it. */
struct action {
    CUgraphNodeType type;
    union {
        CUDA_KERNEL_NODE_PARAMS_v2 kernel;
        CUDA_MEMCPY3D copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUDA_HOST_NODE_PARAMS host;
        CUDA_BATCH_MEM_OP_NODE_PARAMS words;
        CUDA_MEM_ALLOC_NODE_PARAMS allocation;
        CUgraph child;
        CUevent event;
    };
    CUcontext context; /* of a kernel, a copy or a fill */
    bool cooperative;
    int priority;
    struct prepared *prepared; /* once it is adopted */
};

struct nodes {
    CUgraphNode *items;
    size_t count, capacity;
};

struct CUgraphNode_st {
    struct object object; /* owned by its graph */
    uint64_t id, origin;  /* its own number, and that of the node that it was cloned from */
    size_t index;         /* in its graph */
    struct nodes parents;
    struct action action;
    bool disabled;
};

struct CUgraph_st {
    struct object object;
    struct nodes nodes;
    bool borrowed; /* it belongs to a node, an executable or a capture, not to the client */
    bool capturing;
};

/* graph.c */
bool nodes_hold(const struct nodes *nodes, CUgraphNode node);
void nodes_add(struct nodes *nodes, CUgraphNode node);
CUgraph graph_create(void);
CUgraph graph_find(CUgraph handle);
CUgraph graph_clone(CUgraph graph);
CUgraphNode node_find(CUgraphNode handle);
CUresult graph_add(CUgraphNode *added, CUgraph graph, const CUgraphNode *parents, size_t count,
                   struct action action);
#if CUDA_VERSION >= 12030
CUresult check_plain_edges(const CUgraphEdgeData *edges, size_t count);
#endif

/* graph_actions.c */
/* Checks an action, and replaces what it borrows from the client by copies. */
CUresult action_adopt(struct action *action);
struct action action_copy(const struct action *action);
void action_release(struct action *action);
/* For any type but a child graph. */
CUresult action_submit(const struct action *action, CUstream stream);
/* What work that was meant for a stream would be as a node. It may point into the work. */
bool action_describe(const struct work *work, struct action *action);

/* graph_executables.c: an executable's own copy of its graph, or of one node; or NULL. */
CUgraph executable_graph(CUgraphExec executable);
CUgraphNode executable_node(CUgraphExec executable, CUgraphNode node);

/* graph_updates.c: gives another action to a node, or to an executable's copy of it alone. */
CUresult node_set(CUgraphNode node, struct action action);
CUresult executable_set(CUgraphExec executable, CUgraphNode node, struct action action);

/*
 * From the files that define each kind of work. A `create` checks a description and makes work of
 * it; a `describe` does the reverse, or returns false for work of another kind.
 */
CUresult launch_create_for_node(const struct action *action, CUfunction function,
                                struct work **work);
CUresult copy_create_for_node(const CUDA_MEMCPY3D *copy, struct work **work);
bool copy_describe(const struct work *work, struct action *action);
CUresult fill_create_for_node(const CUDA_MEMSET_NODE_PARAMS *fill, struct work **work);
bool fill_describe(const struct work *work, struct action *action);
CUresult word_create_for_node(const CUstreamBatchMemOpParams *word, struct work **work);
bool word_describe(const struct work *work, struct action *action);
CUresult host_call_create(CUhostFn function, void *argument, struct work **work);
bool host_call_describe(const struct work *work, struct action *action);

/* event.c */
bool event_exists(CUevent event);
CUresult event_record(CUevent event, CUstream stream);
CUresult event_wait(CUevent event, CUstream stream);

#endif
