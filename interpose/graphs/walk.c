#include "interpose/graphs/walk.h"

#include <stdlib.h>

#include "base/driver.h"
#include "base/error.h"
#include "interpose/code/kernels.h"
#include "pkernel/parking.h"

#define NODE_TYPE_CONDITIONAL 13 /* which CUDA 12.0 does not declare */

static bool answered(CUresult result, struct effects *effects)
{
    if (result != CUDA_SUCCESS)
        effects_make_opaque(effects, "a graph that the driver would not describe");
    return result == CUDA_SUCCESS;
}

size_t walk_list(CUgraph graph, CUgraphNode **nodes, struct effects *effects)
{
    size_t count = 0;
    *nodes = NULL;
    if (!answered(CALL_OPTIONAL(GraphGetNodes, graph, NULL, &count), effects) || count == 0)
        return 0;
    if (!(*nodes = calloc(count, sizeof(CUgraphNode)))) {
        effects_make_opaque(effects, NULL);
        return 0;
    }
    return answered(CALL_OPTIONAL(GraphGetNodes, graph, *nodes, &count), effects) ? count : 0;
}

void walk_graph(CUgraph graph, struct effects *effects)
{
    CUgraphNode *nodes;
    size_t count = walk_list(graph, &nodes, effects);
    for (size_t i = 0; i < count; i++)
        walk_node(nodes[i], effects);
    free(nodes);
}

void walk_memset(const CUDA_MEMSET_NODE_PARAMS *memset, struct effects *effects)
{
    effects_add_write(effects, target_of_rows(memset->dst, memset->pitch, memset->width,
                                              memset->elementSize, memset->height));
}

void walk_operations(const CUstreamBatchMemOpParams *operations, unsigned count,
                     struct effects *effects)
{
    for (unsigned i = 0; i < count; i++) {
        struct target target;
        if (!target_of_operation(&operations[i], &target))
            effects_make_opaque(effects, "a graph with an unknown memory operation");
        else if (target.width > 0)
            effects_add_write(effects, target);
    }
}

/* Both of the attributes that we ask for start with an int. A driver that refuses one lacks it. */
static bool has_attribute(CUgraphNode node, CUkernelNodeAttrID attribute)
{
    CUkernelNodeAttrValue value = {0};
    return CALL_OPTIONAL(GraphKernelNodeGetAttribute, node, attribute, &value) == CUDA_SUCCESS &&
           value.cooperative;
}

/* If the driver does not say where a node runs, that is certain only while there is one context. */
static struct context *context_of_node(const CUDA_KERNEL_NODE_PARAMS_v2 *node)
{
    if (node->ctx)
        return context_of(node->ctx);
    struct context *current = context_current();
    return context_next(NULL) == current && !context_next(current) ? current : NULL;
}

static void add_kernel(struct context *context, const void *kernel, struct effects *effects)
{
    struct context_visit visit;
    if (!context || driver_enter(context->handle, &visit) != CONCORDIA_OK) {
        effects_make_opaque(effects, "a graph with a kernel in an unknown context");
        return;
    }
    const char *opaque = kernel_prepare(context, kernel);
    driver_leave(&visit);
    if (opaque)
        effects_make_opaque(effects, opaque);
    else
        effects_add(effects, (struct effect){.kind = EFFECT_MARKS, .context = context});
}

void walk_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *update,
                 struct effects *effects)
{
    /* No update can change a node's context, or these attributes. */
    if (has_attribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE))
        parking_forbid_residence();
    if (has_attribute(node, ATTRIBUTE_DEVICE_UPDATABLE))
        effects_make_opaque(effects, "a graph that kernels can update");
    CUDA_KERNEL_NODE_PARAMS_v2 own = {0};
    if (!answered(CALL_OPTIONAL(GraphKernelNodeGetParams, node, &own), effects))
        return;
    if (!update)
        add_kernel(context_of_node(&own), own.func ? (void *)own.func : own.kern, effects);
    else if (update->func)
        add_kernel(context_of_node(&own), update->func, effects);
    else
        add_kernel(update->ctx ? context_of(update->ctx) : context_current(), update->kern,
                   effects);
}

bool node_type_is_harmless(CUgraphNodeType type)
{
    return type == CU_GRAPH_NODE_TYPE_EMPTY || type == CU_GRAPH_NODE_TYPE_HOST ||
           type == CU_GRAPH_NODE_TYPE_WAIT_EVENT || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ||
           type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL || type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT;
}

void walk_node(CUgraphNode node, struct effects *effects)
{
    union {
        CUDA_MEMCPY3D copy;
        CUDA_MEMSET_NODE_PARAMS memset;
        CUDA_BATCH_MEM_OP_NODE_PARAMS batch;
        CUDA_MEM_ALLOC_NODE_PARAMS allocation;
        CUdeviceptr freed;
        CUgraph child;
    } is = {0};
    CUgraphNodeType type;
    if (!answered(CALL_OPTIONAL(GraphNodeGetType, node, &type), effects))
        return;

    switch ((int)type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        walk_kernel(node, NULL, effects);
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        if (answered(CALL_OPTIONAL(GraphMemcpyNodeGetParams, node, &is.copy), effects))
            effects_add_write(effects, target_of_copy_3d(&is.copy));
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        if (answered(CALL_OPTIONAL(GraphMemsetNodeGetParams, node, &is.memset), effects))
            walk_memset(&is.memset, effects);
        break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        if (answered(CALL_OPTIONAL(GraphBatchMemOpNodeGetParams, node, &is.batch), effects))
            walk_operations(is.batch.paramArray, is.batch.count, effects);
        break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        if (answered(CALL_OPTIONAL(GraphChildGraphNodeGetGraph, node, &is.child), effects))
            walk_graph(is.child, effects);
        break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        if (answered(CALL_OPTIONAL(GraphMemAllocNodeGetParams, node, &is.allocation), effects)) {
            struct target memory =
                target_of_elements(is.allocation.dptr, is.allocation.bytesize, 1);
            effects_add(effects, (struct effect){.kind = EFFECT_ALLOCATES, .target = memory});
        }
        break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        if (answered(CALL_OPTIONAL(GraphMemFreeNodeGetParams, node, &is.freed), effects))
            effects_add(effects, (struct effect){.kind = EFFECT_FREES, .target.address = is.freed});
        break;
    case NODE_TYPE_CONDITIONAL:
        /* No query gives its body. */
        effects_make_opaque(effects, "a graph with a conditional node");
        break;
    default:
        if (!node_type_is_harmless(type))
            effects_make_opaque(effects, "a graph with an unknown kind of node");
    }
}
