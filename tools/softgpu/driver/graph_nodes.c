/* The entry points that add, read and change each type of node. */
#include "tools/softgpu/driver/graph.h"

#define ACTION(kind, ...) ((struct action){.type = CU_GRAPH_NODE_TYPE_##kind, __VA_ARGS__})
#define UNWRAP(...) __VA_ARGS__

/*
 * Each takes the parameters that describe an action and their names, the first of which is `given`
 * and may not be NULL, and then the action that they describe.
 */
#define ADD(name, suffix, version, parameters, names, action)                                     \
    ENTRY(HEALTHY, name, suffix, version,                                                         \
          (CUgraphNode * node, CUgraph graph, const CUgraphNode *parents, size_t count,           \
           UNWRAP parameters),                                                                    \
          (node, graph, parents, count, UNWRAP names))                                            \
    {                                                                                             \
        return given ? graph_add(node, graph, parents, count, action) : CUDA_ERROR_INVALID_VALUE; \
    }

#define SET(name, suffix, version, parameters, names, action)                    \
    ENTRY(HEALTHY, name, suffix, version, (CUgraphNode node, UNWRAP parameters), \
          (node, UNWRAP names))                                                  \
    {                                                                            \
        return given ? node_set(node, action) : CUDA_ERROR_INVALID_VALUE;        \
    }

#define SET_EXECUTABLE(name, suffix, version, parameters, names, action)                    \
    ENTRY(HEALTHY, name, suffix, version,                                                   \
          (CUgraphExec executable, CUgraphNode node, UNWRAP parameters),                    \
          (executable, node, UNWRAP names))                                                 \
    {                                                                                       \
        return given ? executable_set(executable, node, action) : CUDA_ERROR_INVALID_VALUE; \
    }

#define GET(name, suffix, version, kind, parameter, value)                            \
    ENTRY(HEALTHY, name, suffix, version, (CUgraphNode node, parameter), (node, out)) \
    {                                                                                 \
        return is_a(node, CU_GRAPH_NODE_TYPE_##kind) ? GIVE(out, value)               \
                                                     : CUDA_ERROR_INVALID_VALUE;      \
    }

static bool is_a(CUgraphNode node, CUgraphNodeType type)
{
    return node_find(node) && node->action.type == type;
}

/* Each version of a kernel's parameters begins with the one before. */
static struct action kernel_action(const void *given, size_t bytes)
{
    struct action action = {.type = CU_GRAPH_NODE_TYPE_KERNEL};

    memcpy(&action.kernel, given, bytes);
    return action;
}

/* The first version has no place for a CUkernel but the function's. */
static CUDA_KERNEL_NODE_PARAMS_v1 first_version(const CUDA_KERNEL_NODE_PARAMS_v2 *kernel)
{
    CUDA_KERNEL_NODE_PARAMS_v1 old;

    memcpy(&old, kernel, sizeof old);
    old.func = old.func ? old.func : (CUfunction)kernel->kern;
    return old;
}

#define KERNEL(version) \
    (const CUDA_KERNEL_NODE_PARAMS_##version *given), (given), kernel_action(given, sizeof *given)
#define COPY(...) ACTION(MEMCPY, .copy = *given, __VA_ARGS__)
#define FILL(...) ACTION(MEMSET, .fill = *given, __VA_ARGS__)
#define HOST (const CUDA_HOST_NODE_PARAMS *given), (given), ACTION(HOST, .host = *given)
#define WORDS \
    (const CUDA_BATCH_MEM_OP_NODE_PARAMS *given), (given), ACTION(BATCH_MEM_OP, .words = *given)
#define CHILD (CUgraph given), (given), ACTION(GRAPH, .child = given)
#define EVENT(kind) (CUevent given), (given), ACTION(kind, .event = given)

/* Expands the descriptions above before the arguments are counted. */
#define DEFINE(how, ...) how(__VA_ARGS__)

DEFINE(ADD, cuGraphAddKernelNode, , 10000, KERNEL(v1))
DEFINE(ADD, cuGraphAddKernelNode, _v2, 12000, KERNEL(v2))
DEFINE(SET, cuGraphKernelNodeSetParams, , 10000, KERNEL(v1))
DEFINE(SET, cuGraphKernelNodeSetParams, _v2, 12000, KERNEL(v2))
DEFINE(SET_EXECUTABLE, cuGraphExecKernelNodeSetParams, , 10010, KERNEL(v1))
DEFINE(SET_EXECUTABLE, cuGraphExecKernelNodeSetParams, _v2, 12000, KERNEL(v2))
GET(cuGraphKernelNodeGetParams, , 10000, KERNEL, CUDA_KERNEL_NODE_PARAMS_v1 *out,
    first_version(&node->action.kernel))
GET(cuGraphKernelNodeGetParams, _v2, 12000, KERNEL, CUDA_KERNEL_NODE_PARAMS_v2 *out,
    node->action.kernel)

ADD(cuGraphAddMemcpyNode, , 10000, (const CUDA_MEMCPY3D *given, CUcontext context),
    (given, context), COPY(.context = context))
SET(cuGraphMemcpyNodeSetParams, , 10000, (const CUDA_MEMCPY3D *given), (given), COPY())
SET_EXECUTABLE(cuGraphExecMemcpyNodeSetParams, , 10020,
               (const CUDA_MEMCPY3D *given, CUcontext context), (given, context),
               COPY(.context = context))
GET(cuGraphMemcpyNodeGetParams, , 10000, MEMCPY, CUDA_MEMCPY3D *out, node->action.copy)

ADD(cuGraphAddMemsetNode, , 10000, (const CUDA_MEMSET_NODE_PARAMS *given, CUcontext context),
    (given, context), FILL(.context = context))
SET(cuGraphMemsetNodeSetParams, , 10000, (const CUDA_MEMSET_NODE_PARAMS *given), (given), FILL())
SET_EXECUTABLE(cuGraphExecMemsetNodeSetParams, , 10020,
               (const CUDA_MEMSET_NODE_PARAMS *given, CUcontext context), (given, context),
               FILL(.context = context))
GET(cuGraphMemsetNodeGetParams, , 10000, MEMSET, CUDA_MEMSET_NODE_PARAMS *out, node->action.fill)

DEFINE(ADD, cuGraphAddHostNode, , 10000, HOST)
DEFINE(SET, cuGraphHostNodeSetParams, , 10000, HOST)
DEFINE(SET_EXECUTABLE, cuGraphExecHostNodeSetParams, , 10020, HOST)
GET(cuGraphHostNodeGetParams, , 10000, HOST, CUDA_HOST_NODE_PARAMS *out, node->action.host)

DEFINE(ADD, cuGraphAddBatchMemOpNode, , 11070, WORDS)
DEFINE(SET, cuGraphBatchMemOpNodeSetParams, , 11070, WORDS)
DEFINE(SET_EXECUTABLE, cuGraphExecBatchMemOpNodeSetParams, , 11070, WORDS)
GET(cuGraphBatchMemOpNodeGetParams, , 11070, BATCH_MEM_OP, CUDA_BATCH_MEM_OP_NODE_PARAMS *out,
    node->action.words)

DEFINE(ADD, cuGraphAddChildGraphNode, , 10000, CHILD)
DEFINE(SET_EXECUTABLE, cuGraphExecChildGraphNodeSetParams, , 11010, CHILD)
GET(cuGraphChildGraphNodeGetGraph, , 10000, GRAPH, CUgraph *out, node->action.child)

DEFINE(ADD, cuGraphAddEventRecordNode, , 11010, EVENT(EVENT_RECORD))
DEFINE(SET, cuGraphEventRecordNodeSetEvent, , 11010, EVENT(EVENT_RECORD))
DEFINE(SET_EXECUTABLE, cuGraphExecEventRecordNodeSetEvent, , 11010, EVENT(EVENT_RECORD))
GET(cuGraphEventRecordNodeGetEvent, , 11010, EVENT_RECORD, CUevent *out, node->action.event)

DEFINE(ADD, cuGraphAddEventWaitNode, , 11010, EVENT(WAIT_EVENT))
DEFINE(SET, cuGraphEventWaitNodeSetEvent, , 11010, EVENT(WAIT_EVENT))
DEFINE(SET_EXECUTABLE, cuGraphExecEventWaitNodeSetEvent, , 11010, EVENT(WAIT_EVENT))
GET(cuGraphEventWaitNodeGetEvent, , 11010, WAIT_EVENT, CUevent *out, node->action.event)

ENTRY(HEALTHY, cuGraphAddEmptyNode, , 10000,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *parents, size_t count),
      (node, graph, parents, count))
{
    return graph_add(node, graph, parents, count, ACTION(EMPTY));
}

/* An attribute that was never set is zero. */
ENTRY(HEALTHY, cuGraphKernelNodeGetAttribute, , 11000,
      (CUgraphNode node, CUkernelNodeAttrID attribute, CUkernelNodeAttrValue *value),
      (node, attribute, value))
{
    if (!is_a(node, CU_GRAPH_NODE_TYPE_KERNEL) || !value || attribute == CU_LAUNCH_ATTRIBUTE_IGNORE)
        return CUDA_ERROR_INVALID_VALUE;
    memset(value, 0, sizeof *value);
    if (attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        value->cooperative = node->action.cooperative;
    else if (attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        value->priority = node->action.priority;
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphKernelNodeSetAttribute, , 11000,
      (CUgraphNode node, CUkernelNodeAttrID attribute, const CUkernelNodeAttrValue *value),
      (node, attribute, value))
{
    if (!is_a(node, CU_GRAPH_NODE_TYPE_KERNEL) || !value)
        return CUDA_ERROR_INVALID_VALUE;

    struct action action = node->action;
    if (attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        action.cooperative = value->cooperative;
    else if (attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        action.priority = value->priority;
    else
        return lacks("launch attributes other than cooperative and priority");

    CUresult result = action_adopt(&action);
    if (result)
        return result;
    action_release(&node->action);
    node->action = action;
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphKernelNodeCopyAttributes, , 11000, (CUgraphNode to, CUgraphNode from),
      (to, from))
{
    if (!is_a(to, CU_GRAPH_NODE_TYPE_KERNEL) || !is_a(from, CU_GRAPH_NODE_TYPE_KERNEL) ||
        to->action.context != from->action.context)
        return CUDA_ERROR_INVALID_VALUE;
    to->action.priority = from->action.priority;
    return do_cuGraphKernelNodeSetAttribute(
        to, CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
        &(CUkernelNodeAttrValue){.cooperative = from->action.cooperative});
}

#if CUDA_VERSION >= 12030
/* Most members of the driver's union begin as the action's do, and an allocation's is longest. */
static struct action tagged_action(const CUgraphNodeParams *given)
{
    struct action action = {.type = given->type};

    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return kernel_action(&given->kernel, sizeof action.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return ACTION(MEMCPY, .copy = given->memcpy.copyParams, .context = given->memcpy.copyCtx);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        memcpy(&action.fill, &given->memset, sizeof action.fill);
        action.context = given->memset.ctx;
        return action;
    default:
        memcpy(&action.allocation, &given->alloc, sizeof action.allocation);
        return action;
    }
}

static CUresult check_tagged(const CUgraphNodeParams *given)
{
    if (!given || given->reserved0[0] || given->reserved0[1] || given->reserved0[2] ||
        given->reserved2)
        return CUDA_ERROR_INVALID_VALUE;
    /* What follows the handle says who owns the child, in the headers that have the field. */
    if (given->type == CU_GRAPH_NODE_TYPE_GRAPH && (int)given->reserved1[1])
        return lacks("child graphs that are moved rather than cloned");
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphAddNode, , 12020,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *parents, size_t count,
       CUgraphNodeParams *given),
      (node, graph, parents, count, given))
{
    CUresult result = check_tagged(given);

    return result ? result : graph_add(node, graph, parents, count, tagged_action(given));
}

ENTRY(HEALTHY, cuGraphAddNode, _v2, 12030,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *parents, const CUgraphEdgeData *edges,
       size_t count, CUgraphNodeParams *given),
      (node, graph, parents, edges, count, given))
{
    CUresult result = check_plain_edges(edges, count);

    return result ? result : do_cuGraphAddNode(node, graph, parents, count, given);
}

ENTRY(HEALTHY, cuGraphNodeSetParams, , 12020, (CUgraphNode node, CUgraphNodeParams *given),
      (node, given))
{
    CUresult result = check_tagged(given);

    return result ? result : node_set(node, tagged_action(given));
}

ENTRY(HEALTHY, cuGraphExecNodeSetParams, , 12020,
      (CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *given),
      (executable, node, given))
{
    CUresult result = check_tagged(given);

    return result ? result : executable_set(executable, node, tagged_action(given));
}
#endif
