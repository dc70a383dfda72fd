/*
 * A program may name a node that is not among those that were walked: one inside a child graph, or
 * one of the first graph after an update from another. The driver does not say which of ours that
 * replaces, so it is kept beside them. The sum then says too much, never too little, and grows by
 * one entry at most for each node.
 */
#include "interpose/graphs/execs.h"

#include <pthread.h>
#include <stdlib.h>

#include "interpose/graphs/walk.h"
#include "interpose/memory/spans.h"
#include "interpose/program/trace.h"

struct node {
    struct span handle;
    struct effects effects;
    struct node *next;
};

struct exec {
    struct span handle;
    struct spans nodes;
    struct node *first, **end;
    struct effects whole; /* what belongs to no one node */
    struct effects sum;
    bool sum_is_current;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spans execs;

static struct span key(const void *handle)
{
    return span_of((uintptr_t)handle, 1);
}

static struct node *add_node(struct exec *exec, CUgraphNode handle)
{
    struct node *node = calloc(1, sizeof *node);
    if (node)
        node->handle = key(handle);
    if (!node || !spans_add(&exec->nodes, &node->handle)) {
        free(node);
        return NULL;
    }
    *exec->end = node;
    exec->end = &node->next;
    return node;
}

static void set_node(struct exec *exec, CUgraphNode handle, struct effects *effects)
{
    struct node *node = spans_find(&exec->nodes, key(handle));
    if (!node && !(node = add_node(exec, handle))) {
        effects_make_opaque(&exec->whole, NULL);
        exec->sum_is_current = false;
    } else if (!effects_equal(&node->effects, effects)) {
        struct effects old = node->effects;
        node->effects = *effects;
        *effects = old;
        exec->sum_is_current = false;
    }
    effects_free(effects);
}

static void destroy(struct exec *exec)
{
    if (!exec)
        return;
    for (struct node *node = exec->first, *next; node; node = next) {
        next = node->next;
        spans_remove(&exec->nodes, &node->handle);
        effects_free(&node->effects);
        free(node);
    }
    effects_free(&exec->whole);
    effects_free(&exec->sum);
    free(exec);
}

/* `fresh` may be NULL. */
static void replace(CUgraphExec handle, struct exec *fresh)
{
    pthread_mutex_lock(&lock);
    struct exec *old = spans_find(&execs, key(handle));
    if (old)
        spans_remove(&execs, &old->handle);
    bool kept = fresh && spans_add(&execs, &fresh->handle);
    pthread_mutex_unlock(&lock);
    destroy(old);
    if (!kept)
        destroy(fresh);
}

void exec_follow(CUgraphExec handle, CUgraph graph)
{
    struct exec *exec = calloc(1, sizeof *exec);
    if (exec) {
        exec->handle = key(handle);
        exec->end = &exec->first;
        CUgraphNode *nodes;
        size_t count = walk_list(graph, &nodes, &exec->whole);
        for (size_t i = 0; i < count; i++) {
            struct effects effects = {0};
            walk_node(nodes[i], &effects);
            set_node(exec, nodes[i], &effects);
        }
        free(nodes);
    }
    replace(handle, exec);
}

void exec_forget(CUgraphExec handle)
{
    replace(handle, NULL);
}

void exec_set_node(CUgraphExec handle, CUgraphNode node, struct effects *effects)
{
    pthread_mutex_lock(&lock);
    struct exec *exec = spans_find(&execs, key(handle));
    if (exec)
        set_node(exec, node, effects);
    pthread_mutex_unlock(&lock);
    effects_free(effects);
}

static void add_up(struct exec *exec)
{
    effects_free(&exec->sum);
    effects_add_all(&exec->sum, &exec->whole);
    for (const struct node *node = exec->first; node; node = node->next)
        effects_add_all(&exec->sum, &node->effects);
    effects_drop_scratch(&exec->sum);
    exec->sum_is_current = true;
}

void exec_report(CUgraphExec handle)
{
    pthread_mutex_lock(&lock);
    struct exec *exec = spans_find(&execs, key(handle));
    if (exec && !exec->sum_is_current)
        add_up(exec);
    if (exec)
        effects_report(&exec->sum);
    else
        trace_opaque("an executable graph that was not seen being made");
    pthread_mutex_unlock(&lock);
}
