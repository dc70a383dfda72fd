#include "interpose/replay/scripts.h"

#include "base/driver.h"
#include "interpose/replay/arguments.h"
#include "interpose/replay/digest.h"

struct numbered_node {
    CUgraphNode handle;
    size_t number;
};

/* A graph or a child graph, while it is read. */
struct outline {
    CUgraphNode *handles;
    struct numbered_node *sorted;
    bool *is_followed; /* by another node, for all that is known */
    size_t count;
};

static bool answered(struct call *call, CUresult result)
{
    if (result != CUDA_SUCCESS)
        call_doubt(call, "the driver would not describe a graph");
    return result == CUDA_SUCCESS;
}

static bool has_memory(struct call *call, bool has)
{
    if (!has)
        call_doubt(call, "there was no memory to follow a graph");
    return has;
}

static int by_handle(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct numbered_node *)left)->handle;
    uintptr_t b = (uintptr_t)((const struct numbered_node *)right)->handle;
    return (a > b) - (a < b);
}

static size_t number_of(const struct numbered_node *sorted, size_t count, CUgraphNode node)
{
    const struct numbered_node *found =
        bsearch(&(struct numbered_node){.handle = node}, sorted, count, sizeof *sorted, by_handle);
    return found ? found->number : NO_NODE;
}

size_t script_number_node(const struct script *script, CUgraphNode node)
{
    return number_of(script->nodes, script->node_count, node);
}

static bool list_nodes(struct call *call, CUgraph graph, struct outline *outline)
{
    size_t count = 0;
    if (!answered(call, CALL_OPTIONAL(GraphGetNodes, graph, NULL, &count)))
        return false;
    outline->handles = calloc(count + 1, sizeof(CUgraphNode));
    outline->sorted = calloc(count + 1, sizeof *outline->sorted);
    outline->is_followed = calloc(count + 1, sizeof *outline->is_followed);
    if (!has_memory(call, outline->handles && outline->sorted && outline->is_followed) ||
        (count && !answered(call, CALL_OPTIONAL(GraphGetNodes, graph, outline->handles, &count))))
        return false;
    for (size_t i = 0; i < count; i++)
        outline->sorted[i] = (struct numbered_node){outline->handles[i], i};
    qsort(outline->sorted, count, sizeof *outline->sorted, by_handle);
    outline->count = count;
    return true;
}

/* The driver may list edges in any order, and lists none this way if one carries data. */
static void digest_edges(struct call *call, CUgraph graph, struct outline *outline)
{
    size_t count = 0;
    uint64_t sum = 0;
    CUresult result = CALL_OPTIONAL(GraphGetEdges, graph, NULL, NULL, &count);
    CUgraphNode *ends = calloc(2 * count + 1, sizeof(CUgraphNode));
    bool known = !result && has_memory(call, ends) &&
                 (count == 0 || !CALL_OPTIONAL(GraphGetEdges, graph, ends, ends + count, &count));
    for (size_t i = 0; known && i < count; i++) {
        size_t from = number_of(outline->sorted, outline->count, ends[i]);
        uint64_t edge = 0;
        sum += DIGEST(&edge, from, number_of(outline->sorted, outline->count, ends[count + i]));
        if (from != NO_NODE)
            outline->is_followed[from] = true;
    }
    if (!known)
        memset(outline->is_followed, true, outline->count);
    DIGEST(&call->digest, outline->count, sum);
    free(ends);
}

struct transfer digest_copy_node(struct call *call, const CUDA_MEMCPY3D *copy)
{
    struct transfer transfer = transfer_of(copy);
    call_doubt(call, transfer.doubt);
    DIGEST(&call->digest, transfer.digest);
    return transfer;
}

void digest_memset_node(struct call *call, const CUDA_MEMSET_NODE_PARAMS *memset)
{
    digest_fill(call,
                target_of_rows(memset->dst, memset->pitch, memset->width, memset->elementSize,
                               memset->height),
                memset->value, memset->elementSize);
}

static void read_copy(struct call *call, struct script *script, const CUDA_MEMCPY3D *copy,
                      struct graph_copy place)
{
    place.transfer = digest_copy_node(call, copy);
    if ((place.transfer.kind == CALL_UPLOAD || place.transfer.kind == CALL_READ_BACK) &&
        has_memory(call, array_reserve(&script->copies, &script->copy_capacity,
                                       script->copy_count + 1, sizeof place)))
        script->copies[script->copy_count++] = place;
}

/* A GPU that has no clusters may reject the question. */
static void digest_clusters(struct call *call, CUgraphNode node)
{
    CUkernelNodeAttrValue value = {0};
    if (!CALL_OPTIONAL(GraphKernelNodeGetAttribute, node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                       &value))
        DIGEST(&call->digest, value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
}

static const char *doubt_about_node(CUgraphNodeType type)
{
    switch (type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return NULL;
    case CU_GRAPH_NODE_TYPE_HOST:
        return "a graph calls a function on the host";
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return "a graph has an event node";
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        return "a graph allocates or frees memory";
    default:
        return "a graph has a conditional, semaphore or memory operation node, or an unknown one";
    }
}

static void read_graph(struct call *call, struct script *script, CUgraph graph, size_t parent);

static void read_node(struct call *call, struct script *script, CUgraphNode node,
                      struct graph_copy place)
{
    union {
        CUDA_MEMCPY3D copy;
        CUDA_KERNEL_NODE_PARAMS_v2 kernel;
        CUDA_MEMSET_NODE_PARAMS memset;
        CUgraph child;
    } is = {0};
    CUgraphNodeType type;
    if (!answered(call, CALL_OPTIONAL(GraphNodeGetType, node, &type)))
        return;
    DIGEST(&call->digest, type);
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        if (answered(call, CALL_OPTIONAL(GraphKernelNodeGetParams, node, &is.kernel))) {
            CUDA_KERNEL_NODE_PARAMS_v1 kernel = kernel_of_node(&is.kernel);
            digest_kernel(call, &kernel);
            digest_clusters(call, node);
        }
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        if (answered(call, CALL_OPTIONAL(GraphMemcpyNodeGetParams, node, &is.copy)))
            read_copy(call, script, &is.copy, place);
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        if (answered(call, CALL_OPTIONAL(GraphMemsetNodeGetParams, node, &is.memset)))
            digest_memset_node(call, &is.memset);
        break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        if (answered(call, CALL_OPTIONAL(GraphChildGraphNodeGetGraph, node, &is.child)))
            read_graph(call, script, is.child, place.node);
        break;
    default:
        call_doubt(call, doubt_about_node(type));
    }
}

static void read_graph(struct call *call, struct script *script, CUgraph graph, size_t parent)
{
    struct outline outline = {0};
    if (list_nodes(call, graph, &outline))
        digest_edges(call, graph, &outline);
    for (size_t i = 0; i < outline.count; i++)
        read_node(call, script, outline.handles[i],
                  parent == NO_NODE ? (struct graph_copy){i, .is_last = !outline.is_followed[i]}
                                    : (struct graph_copy){parent, .is_last = false});
    if (parent == NO_NODE) {
        script->nodes = outline.sorted;
        script->node_count = outline.count;
    } else {
        free(outline.sorted);
    }
    free(outline.handles);
    free(outline.is_followed);
}

struct script *script_make(struct call *call, CUgraph graph)
{
    struct script *script = calloc(1, sizeof *script);
    if (!has_memory(call, script))
        return NULL;
    read_graph(call, script, graph, NO_NODE);
    call->kernel = NULL;
    script->answers = calloc(script->copy_count + 1, sizeof *script->answers);
    script->states = calloc(script->node_count + 1, sizeof *script->states);
    if (has_memory(call, script->answers && script->states) && !call->doubt)
        return script;
    script_free(script);
    return NULL;
}

void script_free(struct script *script)
{
    if (!script)
        return;
    free(script->nodes);
    free(script->states);
    free(script->copies);
    free(script->answers);
    free(script);
}
