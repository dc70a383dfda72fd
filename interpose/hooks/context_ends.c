#include "interpose/hooks/context_ends.h"

#include "base/driver.h"
#include "interpose/automatic/automatic.h"
#include "interpose/code/registry.h"
#include "interpose/memory/allocations.h"
#include "interpose/memory/arena.h"
#include "interpose/program/bindings.h"
#include "interpose/program/streams.h"
#include "interpose/replay/replay.h"

static void prepare_for_end(struct context *context)
{
    if (!context)
        return;
    replay_leave_context(context);
    automatic_leave_context(context);
    bindings_keep_out(context, true);
}

void context_will_end(CUcontext handle)
{
    prepare_for_end(context_find(handle));
}

void context_will_be_detached(CUcontext handle)
{
    struct context *context = context_find(handle);
    if (context && context->attachments == 0)
        prepare_for_end(context);
}

/* A retain that we did not see can only make it live longer than we fear. */
void context_will_be_released(CUdevice device)
{
    struct context *primary = context_primary_of(device);
    if (primary && primary->retains > 0)
        primary->retains--;
    if (primary && primary->retains == 0)
        prepare_for_end(primary);
}

void context_will_be_reset(CUdevice device)
{
    prepare_for_end(context_primary_of(device));
}

/* A green context retains its primary one, and may be the last to. */
static bool may_end_with_a_green(const struct context *context)
{
    return context->is_primary && context->retains == 0;
}

void context_green_will_end(const void *green)
{
    context_will_end(context_of_green(green));
    for (struct context *context = NULL; (context = context_next(context));)
        if (may_end_with_a_green(context))
            prepare_for_end(context);
}

static void forget(struct context *context)
{
    if (!context || atomic_exchange(&context->destroyed, true))
        return;
    registry_forget_context(context);
    allocations_forget_context(context,
                               context->green ? context_primary_of(context->device) : NULL);
    arena_forget_context(context);
    streams_forget_context(context);
    bindings_forget_context(context);
}

void context_ended(CUcontext handle)
{
    forget(context_find(handle));
}

void context_detached(CUcontext handle)
{
    struct context *context = context_find(handle);
    if (context && context->attachments > 0)
        context->attachments--;
    else
        forget(context);
}

void context_primary_may_have_ended(CUdevice device)
{
    unsigned flags;
    int active = 0;
    cu.DevicePrimaryCtxGetState(device, &flags, &active);
    struct context *primary = context_primary_of(device);
    if (!active)
        forget(primary);
    else if (primary)
        bindings_keep_out(primary, false);
}

void context_was_reset(CUdevice device)
{
    forget(context_primary_of(device));
}

void context_green_ended(const void *green)
{
    context_ended(context_of_green(green));
    for (const struct context *context = NULL; (context = context_next(context));)
        if (may_end_with_a_green(context))
            context_primary_may_have_ended(context->device);
}
