/* A replay makes graphs for real and keeps them up to date, ready for the first live launch. */
#include "interpose/replay/graph_calls.h"

#include "interpose/replay/allocators.h"
#include "interpose/replay/arguments.h"
#include "interpose/replay/backlog.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/playback.h"
#include "interpose/replay/scripts.h"

static struct spans scripts;
static uint64_t script_count;

/* For the update that is under way. */
static struct transfer new_transfer;

static struct script *lookup(CUgraphExec exec)
{
    return spans_find(&scripts, span_of((uintptr_t)exec, 1));
}

static void forget(CUgraphExec exec)
{
    struct script *script = lookup(exec);
    if (script)
        spans_remove(&scripts, &script->exec);
    script_free(script);
}

/* Begins a call on an executable graph. NULL: there is no more to describe. */
static struct script *begin_on(struct call *call, enum call_kind kind, CUgraphExec exec)
{
    if (!call_begin(call, kind))
        return NULL;
    struct script *script = lookup(exec);
    if (script)
        DIGEST(&call->digest, script->number);
    else
        call_doubt(call, "it uses an executable graph that was not seen being made");
    return script;
}

static void keep_script(struct call *call, bool succeeded)
{
    struct script *script = call->graph.script;
    if (succeeded) {
        forget(*call->graph.made); /* one that ended with its context */
        script->exec = span_of((uintptr_t)*call->graph.made, 1);
        script->number = ++script_count;
    }
    if (!succeeded || !spans_add(&scripts, &script->exec))
        script_free(script);
}

void instantiates(struct call *call, const CUgraphExec *made, CUgraph graph)
{
    if (!call_begin(call, CALL_GRAPH_CHANGE) || !(call->graph.script = script_make(call, graph)))
        return;
    call->graph.made = made;
    call->conclude = keep_script;
}

/* The program goes on naming nodes by their handles in the first graph. */
static void take_over_copies(struct call *call, bool succeeded)
{
    struct script *next = call->graph.script, *script = lookup(call->graph.exec), old = *script;
    if (succeeded) {
        script->copies = next->copies;
        script->copy_count = script->copy_capacity = next->copy_count;
        script->answers = next->answers;
        script->is_renumbered = true;
        memset(script->states, 0, script->node_count * sizeof *script->states);
        next->copies = old.copies;
        next->answers = old.answers;
    }
    script_free(next);
}

void updates_graph(struct call *call, CUgraphExec exec, CUgraph graph)
{
    if (!begin_on(call, CALL_GRAPH_CHANGE, exec) ||
        !(call->graph.script = script_make(call, graph)))
        return;
    if (call->is_replayed)
        playback_catch_up();
    call->graph.exec = exec;
    call->conclude = take_over_copies;
}

void ends_handles(struct call *call)
{
    changes_memory(call);
    if (call->is_replayed)
        playback_catch_up();
}

void destroys_exec(struct call *call, CUgraphExec exec)
{
    ends_handles(call);
    if (call->is_held)
        forget(exec);
}

void launches_exec(struct call *call, CUgraphExec exec, CUstream stream)
{
    struct script *script =
        call_is_captured(stream) ? NULL : begin_on(call, CALL_GRAPH_LAUNCH, exec);
    if (!script)
        return;
    call->stream = stream;
    call->answers = script->answers;
    for (size_t i = 0; i < script->copy_count; i++) {
        const struct graph_copy *copy = &script->copies[i];
        if (copy->transfer.kind == CALL_UPLOAD)
            digest_source(call, &copy->transfer);
        else
            script->answers[call->answer_count++] = answer_of(&copy->transfer, copy->is_last);
    }
}

/* Begins an update, and finds the node's copy from or to the host, if it has one. */
static bool begin_on_node(struct call *call, CUgraphExec exec, CUgraphNode node, const void *to)
{
    struct script *script = to ? begin_on(call, CALL_GRAPH_CHANGE, exec) : NULL;
    if (!script)
        return false;
    size_t number = script_number_node(script, node);
    if (number == NO_NODE) {
        call_doubt(call, "it updates a node inside a child graph, or one of a later graph");
        return false;
    }
    DIGEST(&call->digest, number);
    call->graph.script = script;
    call->graph.exec = exec;
    call->graph.node = node;
    call->graph.state = &script->states[number];
    call->graph.copy = NULL;
    for (size_t i = 0; i < script->copy_count; i++)
        if (script->copies[i].node == number)
            call->graph.copy = &script->copies[i];
    return true;
}

/* Another kernel must go through the hook's effect, which readies it and tells tracing. */
static bool defer_update(struct call *call)
{
    struct node_state *state = call->graph.state;
    if (state->kernel == call->subject && call->graph.may_wait &&
        backlog_add(&state->deferred, call->graph.exec, call->graph.node, &call->graph.kernel))
        return true;
    if (state->deferred)
        playback_catch_up();
    return false;
}

static void note_kernel(struct call *call, bool succeeded)
{
    if (succeeded)
        call->graph.state->kernel = call->subject;
}

void sets_kernel(struct call *call, CUgraphExec exec, CUgraphNode node,
                 const CUDA_KERNEL_NODE_PARAMS_v1 *to)
{
    if (!begin_on_node(call, exec, node, to))
        return;
    digest_kernel(call, to);
    call->graph.kernel = *to;
    call->graph.may_wait = true;
    call->conclude = note_kernel;
    call->defer = defer_update;
}

void sets_kernel_v2(struct call *call, CUgraphExec exec, CUgraphNode node,
                    const CUDA_KERNEL_NODE_PARAMS_v2 *to)
{
    CUDA_KERNEL_NODE_PARAMS_v1 kernel = to ? kernel_of_node(to) : (CUDA_KERNEL_NODE_PARAMS_v1){0};
    sets_kernel(call, exec, node, to ? &kernel : NULL);
    if (to && !to->func)
        call->graph.may_wait = false; /* it names a context too */
}

void sets_memset(struct call *call, CUgraphExec exec, CUgraphNode node,
                 const CUDA_MEMSET_NODE_PARAMS *to)
{
    if (begin_on_node(call, exec, node, to))
        digest_memset_node(call, to);
}

/* After an update from another graph, it is not certain which of its copies a node stands for. */
static bool has_lost_its_copies(const struct script *script)
{
    return script->is_renumbered && script->copy_count > 0;
}

static void replace_transfer(struct call *call, bool succeeded)
{
    if (succeeded)
        call->graph.copy->transfer = new_transfer;
}

void sets_copy(struct call *call, CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *to)
{
    if (!begin_on_node(call, exec, node, to))
        return;
    const struct graph_copy *copy = call->graph.copy;
    new_transfer = digest_copy_node(call, to);
    if (has_lost_its_copies(call->graph.script) ||
        new_transfer.kind != (copy ? copy->transfer.kind : CALL_DEVICE_WRITE))
        call_doubt(call, "an update to a graph's copy from or to the host cannot be followed");
    else if (copy)
        call->conclude = replace_transfer;
}

void enables_node(struct call *call, CUgraphExec exec, CUgraphNode node, bool enabled)
{
    if (!begin_on_node(call, exec, node, &enabled))
        return;
    DIGEST(&call->digest, enabled);
    if (call->graph.copy || has_lost_its_copies(call->graph.script))
        call_doubt(call, "it turns a graph's copy from or to the host on or off");
}

void sets_node(struct call *call, CUgraphExec exec, CUgraphNode node,
               const struct CUgraphNodeParams_st *to)
{
#if CUDA_VERSION >= 12020
    if (to && to->type == CU_GRAPH_NODE_TYPE_KERNEL)
        return sets_kernel_v2(call, exec, node, (const CUDA_KERNEL_NODE_PARAMS_v2 *)&to->kernel);
    if (to && to->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return sets_copy(call, exec, node, &to->memcpy.copyParams);
    if (to && to->type == CU_GRAPH_NODE_TYPE_MEMSET)
        return sets_memset(call, exec, node, (const CUDA_MEMSET_NODE_PARAMS *)&to->memset);
#endif
    if (begin_on_node(call, exec, node, to))
        call_doubt(call, "it updates a node that is no kernel, copy or memset");
}
