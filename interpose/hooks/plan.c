#include "interpose/hooks/plan.h"

#include <string.h>

#include "base/driver.h"
#include "base/hash.h"
#include "interpose/automatic/automatic.h"
#include "interpose/code/kernels.h"
#include "interpose/hooks/seen.h"
#include "interpose/memory/memory.h"
#include "interpose/program/streams.h"
#include "interpose/program/trace.h"
#include "interpose/program/turnstile.h"
#include "pkernel/parking.h"

enum use {
    USE_LOOKUP,
    USE_QUERY,
    USE_SETTING,
    USE_LAUNCH,
    USE_GRAPH_LAUNCH
};

/* The context is part of the key because a CUkernel is loaded into each one separately. */
static uint64_t use_key(enum use use, const void *handle, uint64_t detail, uint64_t value)
{
    CUcontext context = NULL;
    if (use != USE_GRAPH_LAUNCH)
        cu.CtxGetCurrent(&context);
    uint64_t words[] = {use, (uintptr_t)context, (uintptr_t)handle, detail, value};
    return seen_key(words, sizeof words);
}

static struct plan first_time(uint64_t key)
{
    return seen_contains(key) ? passes() : (struct plan){.parks = true, .remembers = key};
}

struct plan passes(void)
{
    return (struct plan){0};
}

struct plan queued_in(CUstream stream, struct plan plan)
{
    plan.stream = stream;
    return plan;
}

struct plan in_parts(struct plan plan)
{
    plan.in_parts = true;
    return plan;
}

struct plan then_waits(struct plan plan)
{
    plan.may_join = true;
    return plan;
}

struct plan only_waits(struct plan plan)
{
    plan.only_waits = plan.may_join = true;
    return plan;
}

struct plan releases(struct plan plan)
{
    memory_will_be_released();
    return plan;
}

struct plan waits(void)
{
    return (struct plan){.parks = true};
}

struct plan loads_code(void)
{
    return (struct plan){.parks = true, .loads_code = true};
}

struct plan resets(void)
{
    return (struct plan){.parks = true, .forgets_all = true};
}

struct plan destroys_graph(CUgraphExec exec)
{
    return (struct plan){.parks = true, .forgets = use_key(USE_GRAPH_LAUNCH, exec, 0, 0)};
}

struct plan looks_up(const void *module, const char *name)
{
    return first_time(use_key(USE_LOOKUP, module, name ? hash64(name, strlen(name), 0) : 0, 0));
}

struct plan queries(const void *handle)
{
    return first_time(use_key(USE_QUERY, handle, 0, 0));
}

struct plan configures(const void *function, int64_t setting, int64_t value)
{
    struct plan plan = first_time(use_key(USE_SETTING, function, setting, value));
    /* The launch that follows a new setting may have to drain the device to apply it. */
    if (plan.remembers) {
        plan.forgets = use_key(USE_LAUNCH, function, 0, 0);
        handles_forget_launches(function);
    }
    plan.parks = true;
    return plan;
}

struct plan launches_graph(CUgraphExec exec)
{
    return first_time(use_key(USE_GRAPH_LAUNCH, exec, 0, 0));
}

struct plan launches(CUfunction function, CUstream stream)
{
    struct plan plan = {.launches = true,
                        .stream = stream,
                        .kernel = kernel_for_launch(function, stream),
                        .generation = seen_generation()};
    if (!plan.kernel)
        plan.remembers = first_time(use_key(USE_LAUNCH, function, 0, 0)).remembers;
    plan.parks = plan.kernel ? plan.kernel->launched != plan.generation : plan.remembers != 0;
    return plan;
}

struct plan cooperates(struct plan plan)
{
    plan.parks = plan.cooperative = true;
    return plan;
}

static void add_attribute(struct plan *plan, CUlaunchAttributeID attribute,
                          const CUlaunchAttributeValue *value)
{
    /* The value of each starts with an int that says whether it is on. */
    if (attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && value->cooperative)
        *plan = cooperates(*plan);
    if (attribute == ATTRIBUTE_DEVICE_UPDATABLE && value->cooperative)
        plan->device_may_update = true;
}

struct plan launches_with(CUfunction function, CUstream stream, const CUlaunchConfig *config)
{
    struct plan plan = launches(function, stream);
    for (unsigned i = 0; config && config->attrs && i < config->numAttrs; i++)
        add_attribute(&plan, config->attrs[i].id, &config->attrs[i].value);
    return plan;
}

struct plan sets_launch_attribute(CUlaunchAttributeID attribute,
                                  const CUlaunchAttributeValue *value)
{
    struct plan plan = passes();
    if (value)
        add_attribute(&plan, attribute, value);
    return plan;
}

static void trace_launch(const struct handle *kernel)
{
    const char *opaque = kernel ? kernel->is.opaque : KERNEL_UNKNOWN;
    if (opaque)
        trace_opaque(opaque);
    else
        trace_marked(kernel->is.home);
}

struct plan launches_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count)
{
    for (unsigned i = 0; list && i < count && list[i].function; i++)
        kernel_for_launch(list[i].function, list[i].hStream);
    return cooperates(passes());
}

void launched_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count)
{
    for (unsigned i = 0; i < count && list[i].function; i++) {
        trace_launch(kernel_for_launch(list[i].function, list[i].hStream));
        stream_was_given_work(list[i].hStream, NULL);
    }
}

void plan_enter(void)
{
    if (turnstile_try_enter())
        return;
    streams_publish_own(); /* or a pause could never tell that this thread's work has finished */
    turnstile_enter();
}

void plan_begin(const struct plan *plan)
{
    if (plan->only_waits)
        turnstile_leave();
    if (plan->cooperative)
        parking_forbid_residence();
    if (plan->parks)
        parking_begin();
    if (plan->forgets_all)
        seen_remove_all();
    if (plan->forgets)
        seen_remove(plan->forgets);
}

static void note_success(const struct plan *plan)
{
    if (plan->remembers)
        seen_add(plan->remembers);
    if (plan->loads_code)
        parking_count_module_load();
    if (plan->kernel && plan->parks)
        plan->kernel->launched = plan->generation;
    if (plan->launches)
        trace_launch(plan->kernel);
    if (plan->device_may_update)
        trace_give_up("a graph has a kernel node that the device may update");
}

/* A call that fails may have queued part of its work, unless it had nowhere to queue it. */
static void note_failure(const struct plan *plan, CUresult result)
{
    if (plan->in_parts)
        trace_opaque("a batch that failed, perhaps after some of its writes");
    if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT ||
        result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_NOT_INITIALIZED)
        return;
    stream_was_given_work(plan->stream, NULL);
}

/* Saves a launch a question to the driver. A green context runs the kernels of another. */
static struct context *only_context(const struct plan *plan)
{
    return plan->kernel && context_count() == 1 ? plan->kernel->is.home : NULL;
}

void plan_end(const struct plan *plan, CUresult result)
{
    if (result == CUDA_SUCCESS)
        note_success(plan);
    if (plan->parks)
        parking_end();
    if (result == CUDA_SUCCESS && plan->stream)
        stream_was_given_work(plan->stream, only_context(plan));
    else if (plan->stream)
        note_failure(plan, result);
}

void plan_leave(const struct plan *plan, CUresult result)
{
    if (!plan->only_waits)
        turnstile_leave();
    if (plan->may_join && result == CUDA_SUCCESS) {
        streams_check_own();
        automatic_consider_boundary();
    }
}
