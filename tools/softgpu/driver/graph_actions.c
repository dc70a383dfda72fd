/* What each type of node does: its checks, the copies of what it was given, and its work. */
#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/driver/module.h"
#include "tools/softgpu/machine/grid.h"

#define WORDS_MAX 255

/* It never changes, so the copies of an action share it. */
struct prepared {
    unsigned references;
    struct arena arena; /* what the description points to */
    size_t count;
    struct work *works[];
};

static struct work **prepare(struct action *action, size_t count)
{
    action->prepared = allocate(sizeof *action->prepared + count * sizeof(void *));
    action->prepared->references = 1;
    action->prepared->count = count;
    return action->prepared->works;
}

static void *keep(struct action *action, const void *borrowed, size_t bytes)
{
    return memcpy(arena_allocate(&action->prepared->arena, bytes), borrowed, bytes);
}

/* A node gives its arguments back in the form in which it got them. */
static void keep_arguments(struct action *action, const struct ptx_function *kernel)
{
    struct launch *launch = (struct launch *)action->prepared->works[0];
    size_t bytes = launch->parameter_bytes, index = kernel->parameter_count;

    if (action->kernel.extra) {
        void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, launch->parameters,
                         CU_LAUNCH_PARAM_BUFFER_SIZE, keep(action, &bytes, sizeof bytes),
                         CU_LAUNCH_PARAM_END};
        action->kernel.extra = keep(action, extra, sizeof extra);
    } else if (action->kernel.kernelParams) {
        void **pointers = arena_allocate(&action->prepared->arena, index * sizeof(void *));
        for (const struct ptx_variable *at = kernel->parameters; index--; at = at->next)
            pointers[index] = launch->parameters + at->offset;
        action->kernel.kernelParams = pointers;
    }
}

static CUresult adopt_kernel(struct action *action)
{
    CUDA_KERNEL_NODE_PARAMS_v2 *kernel = &action->kernel;
    CUfunction function, given = kernel->func ? kernel->func : (CUfunction)kernel->kern;

    if (!given || (!kernel->func && function_find(given)))
        return CUDA_ERROR_INVALID_VALUE;
    if (!function_find(given) && !context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!kernel->func && kernel->ctx && kernel->ctx != context_current())
        return lacks("kernel nodes that name a CUkernel and a context that is not current");

    CUresult result = function_for_launch(given, &function);
    if (result || (result = launch_create_for_node(action, function, prepare(action, 1))))
        return result;
    if (kernel->func) {
        kernel->kern = function == given ? NULL : (CUkernel)given;
        kernel->func = function;
    }
    kernel->ctx = action->context = (CUcontext)function->object.owner->owner;
    keep_arguments(action, function->ptx);
    return CUDA_SUCCESS;
}

static CUresult adopt_words(struct action *action)
{
    CUDA_BATCH_MEM_OP_NODE_PARAMS *words = &action->words;
    CUresult result = CUDA_SUCCESS;

    if (!words->paramArray || !words->count || words->count > WORDS_MAX || words->flags)
        return CUDA_ERROR_INVALID_VALUE;

    struct work **works = prepare(action, words->count);
    for (unsigned i = 0; !result && i < words->count; i++)
        result = word_create_for_node(&words->paramArray[i], &works[i]);
    words->paramArray = keep(action, words->paramArray, words->count * sizeof *words->paramArray);
    return result;
}

static CUgraph embed(CUgraph graph)
{
    CUgraph clone = graph_clone(graph);

    clone->borrowed = true;
    return clone;
}

static CUresult adopt(struct action *action)
{
    switch (action->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return adopt_kernel(action);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return copy_create_for_node(&action->copy, prepare(action, 1));
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return fill_create_for_node(&action->fill, prepare(action, 1));
    case CU_GRAPH_NODE_TYPE_HOST:
        return host_call_create(action->host.fn, action->host.userData, prepare(action, 1));
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return adopt_words(action);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        if (!graph_find(action->child))
            return CUDA_ERROR_INVALID_VALUE;
        action->child = embed(action->child);
        return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return event_exists(action->event) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return CUDA_SUCCESS;
    default:
        return lacks("graph nodes of this type");
    }
}

static void release_prepared(struct prepared *prepared)
{
    if (!prepared || --prepared->references)
        return;
    for (size_t i = 0; i < prepared->count; i++)
        free(prepared->works[i]);
    arena_free(&prepared->arena);
    free(prepared);
}

CUresult action_adopt(struct action *action)
{
    action->prepared = NULL;

    CUresult result = adopt(action);
    if (result)
        release_prepared(action->prepared);
    return result;
}

struct action action_copy(const struct action *action)
{
    struct action copy = *action;

    if (copy.prepared)
        copy.prepared->references++;
    if (copy.type == CU_GRAPH_NODE_TYPE_GRAPH)
        copy.child = embed(action->child);
    return copy;
}

void action_release(struct action *action)
{
    release_prepared(action->prepared);
    if (action->type == CU_GRAPH_NODE_TYPE_GRAPH)
        object_destroy(action->child);
}

CUresult action_submit(const struct action *action, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;

    if (action->type == CU_GRAPH_NODE_TYPE_WAIT_EVENT)
        return event_wait(action->event, stream);
    if (action->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        return event_record(action->event, stream);
    for (size_t i = 0; !result && action->prepared && i < action->prepared->count; i++)
        if (action->prepared->works[i])
            result = stream_submit(stream, work_copy(action->prepared->works[i]), NULL);
    return result;
}

bool action_describe(const struct work *work, struct action *action)
{
    *action = (struct action){.context = context_current()};
    return copy_describe(work, action) || fill_describe(work, action) ||
           word_describe(work, action) || host_call_describe(work, action);
}
