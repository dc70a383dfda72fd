#include "interpose/plan.h"

#include <string.h>

#include "base/driver.h"
#include "base/hash.h"
#include "interpose/seen.h"
#include "interpose/streams.h"
#include "interpose/turnstile.h"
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
    if (plan.remembers)
        plan.forgets = use_key(USE_LAUNCH, function, 0, 0);
    plan.parks = true;
    return plan;
}

struct plan launches(CUfunction function)
{
    return first_time(use_key(USE_LAUNCH, function, 0, 0));
}

struct plan launches_graph(CUgraphExec exec)
{
    return first_time(use_key(USE_GRAPH_LAUNCH, exec, 0, 0));
}

struct plan cooperates(void)
{
    return (struct plan){.parks = true, .cooperative = true};
}

static bool is_cooperative(CUlaunchAttributeID attribute, const CUlaunchAttributeValue *value)
{
    return attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && value && value->cooperative;
}

struct plan launches_with(CUfunction function, const CUlaunchConfig *config)
{
    for (unsigned i = 0; config && config->attrs && i < config->numAttrs; i++)
        if (is_cooperative(config->attrs[i].id, &config->attrs[i].value))
            return cooperates();
    return launches(function);
}

struct plan sets_launch_attribute(CUlaunchAttributeID attribute,
                                  const CUlaunchAttributeValue *value)
{
    return is_cooperative(attribute, value) ? cooperates() : passes();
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

void plan_end(const struct plan *plan, CUresult result)
{
    if (result == CUDA_SUCCESS && plan->remembers)
        seen_add(plan->remembers);
    if (result == CUDA_SUCCESS && plan->loads_code)
        parking_count_module_load();
    if (plan->parks)
        parking_end();
    if (plan->stream)
        stream_was_given_work(plan->stream);
    if (!plan->only_waits)
        turnstile_leave();
    if (plan->may_join && result == CUDA_SUCCESS)
        streams_check_own();
}
