/* Changes to nodes. An executable refuses every change that the driver is allowed to refuse. */
#include "tools/softgpu/driver/graph.h"

typedef CUgraphExecUpdateResultInfo verdict;

#define REFUSED(why, node) ((verdict){CU_GRAPH_EXEC_UPDATE_ERROR_##why, node, NULL})

static bool is_linear(const CUDA_MEMCPY3D *copy)
{
    return copy->Height == 1 && copy->Depth == 1;
}

static bool copy_may_become(const CUDA_MEMCPY3D *old, const CUDA_MEMCPY3D *next)
{
    return is_linear(old) && is_linear(next) && old->srcMemoryType == next->srcMemoryType &&
           old->dstMemoryType == next->dstMemoryType;
}

static bool fill_may_become(const CUDA_MEMSET_NODE_PARAMS *old, const CUDA_MEMSET_NODE_PARAMS *next)
{
    if (old->height != next->height)
        return false;
    if (old->height == 1)
        return old->width * old->elementSize >= next->width * next->elementSize;
    return old->width == next->width && old->elementSize == next->elementSize &&
           old->pitch == next->pitch;
}

static bool words_may_become(const CUDA_BATCH_MEM_OP_NODE_PARAMS *old,
                             const CUDA_BATCH_MEM_OP_NODE_PARAMS *next)
{
    bool same = old->ctx == next->ctx && old->count == next->count;

    for (unsigned i = 0; same && i < old->count; i++)
        same = old->paramArray[i].operation == next->paramArray[i].operation;
    return same;
}

static bool parameters_may_become(const struct action *old, const struct action *next)
{
    switch (old->type) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return old->context == next->context && copy_may_become(&old->copy, &next->copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return old->context == next->context && fill_may_become(&old->fill, &next->fill);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return words_may_become(&old->words, &next->words);
    default:
        return true;
    }
}

static verdict judge_graph(CUgraph old, CUgraph next);

static verdict judge_action(const struct action *old, const struct action *next, CUgraphNode blamed)
{
    if (old->type != next->type)
        return REFUSED(NODE_TYPE_CHANGED, blamed);
    if (old->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return judge_graph(old->child, next->child);
    if (old->type == CU_GRAPH_NODE_TYPE_KERNEL && old->context != next->context)
        return REFUSED(UNSUPPORTED_FUNCTION_CHANGE, blamed);
    if (old->cooperative != next->cooperative)
        return REFUSED(ATTRIBUTES_CHANGED, blamed);
    return parameters_may_become(old, next) ? (verdict){0} : REFUSED(PARAMETERS_CHANGED, blamed);
}

/* Nodes are paired in the order in which they were added, and so are their edges. */
static verdict judge_graph(CUgraph old, CUgraph next)
{
    verdict found = {0};

    if (old->nodes.count != next->nodes.count)
        return REFUSED(TOPOLOGY_CHANGED, NULL);
    for (size_t i = 0; !found.result && i < old->nodes.count; i++) {
        CUgraphNode was = old->nodes.items[i], node = next->nodes.items[i];

        if (was->parents.count != node->parents.count)
            return REFUSED(TOPOLOGY_CHANGED, node);
        for (size_t k = 0; k < was->parents.count; k++)
            if (was->parents.items[k]->index != node->parents.items[k]->index)
                return (verdict){CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node,
                                 node->parents.items[k]};
        found = judge_action(&was->action, &node->action, node);
    }
    return found;
}

static void update_graph(CUgraph old, CUgraph next);

/* The nodes of a child graph stay, since they know what they were copied from. */
static void update_action(struct action *old, const struct action *next)
{
    if (old->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        update_graph(old->child, next->child);
    } else {
        action_release(old);
        *old = action_copy(next);
    }
}

static void update_graph(CUgraph old, CUgraph next)
{
    for (size_t i = 0; i < old->nodes.count; i++)
        update_action(&old->nodes.items[i]->action, &next->nodes.items[i]->action);
}

ENTRY(HEALTHY, cuGraphExecUpdate, _v2, 12000,
      (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *found),
      (executable, graph, found))
{
    CUgraph own = executable_graph(executable);

    if (GIVE(found, (verdict){.result = CU_GRAPH_EXEC_UPDATE_ERROR}) || !own || !graph_find(graph))
        return CUDA_ERROR_INVALID_VALUE;
    *found = judge_graph(own, graph);
    if (found->result)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    update_graph(own, graph);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphExecUpdate, , 10020,
      (CUgraphExec executable, CUgraph graph, CUgraphNode *culprit, CUgraphExecUpdateResult *why),
      (executable, graph, culprit, why))
{
    verdict found;

    if (!culprit || !why)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = do_cuGraphExecUpdate_v2(executable, graph, &found);
    *culprit = found.errorNode;
    *why = found.result;
    return result;
}

/* Attributes are not parameters, so they stay; and so does a context that is not given again. */
static CUresult adopt_in_place_of(const struct action *old, struct action *next)
{
    if (old->type != next->type)
        return CUDA_ERROR_INVALID_VALUE;
    next->cooperative = old->cooperative;
    next->priority = old->priority;
    if (!next->context)
        next->context = old->context;
    return action_adopt(next);
}

CUresult node_set(CUgraphNode node, struct action action)
{
    CUresult result =
        node_find(node) ? adopt_in_place_of(&node->action, &action) : CUDA_ERROR_INVALID_VALUE;

    if (result)
        return result;
    action_release(&node->action);
    node->action = action;
    return CUDA_SUCCESS;
}

CUresult executable_set(CUgraphExec executable, CUgraphNode node, struct action action)
{
    CUgraphNode own = executable_node(executable, node);
    CUresult result = own ? adopt_in_place_of(&own->action, &action) : CUDA_ERROR_INVALID_VALUE;

    if (result)
        return result;
    if (judge_action(&own->action, &action, node).result ||
        (action.type == CU_GRAPH_NODE_TYPE_MEMCPY && !is_linear(&action.copy)))
        result = CUDA_ERROR_INVALID_VALUE;
    else
        update_action(&own->action, &action);
    action_release(&action);
    return result;
}

static CUgraphNode switchable_node(CUgraphExec executable, CUgraphNode node)
{
    CUgraphNode own = executable_node(executable, node);

    return own && own->action.type <= CU_GRAPH_NODE_TYPE_MEMSET ? own : NULL;
}

ENTRY(HEALTHY, cuGraphNodeSetEnabled, , 11060,
      (CUgraphExec executable, CUgraphNode node, unsigned enabled), (executable, node, enabled))
{
    CUgraphNode own = switchable_node(executable, node);

    if (!own)
        return CUDA_ERROR_INVALID_VALUE;
    own->disabled = !enabled;
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuGraphNodeGetEnabled, , 11060,
      (CUgraphExec executable, CUgraphNode node, unsigned *enabled), (executable, node, enabled))
{
    CUgraphNode own = switchable_node(executable, node);

    return own ? GIVE(enabled, !own->disabled) : CUDA_ERROR_INVALID_VALUE;
}
