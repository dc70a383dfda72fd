#include "interpose/nccl/wrappers.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "interpose/nccl/rebinding.h"
#include "interpose/nccl/rules.h"

/* NCCL's function for the wrapper that this thread is in; NULL outside a wrapper. */
static _Thread_local void *forward_to;

static atomic_int wrapped_process;
static void (*_Atomic seek_boundary)(void);

static ncclResult_t conclude(struct nccl_call *call, ncclResult_t result)
{
    if (call->conclude)
        call->conclude(call, result);
    forward_to = NULL;
    if (call->offers_boundary)
        seek_boundary();
    return result;
}

#define CALL(name, rule, parameters, arguments)                             \
    static ncclResult_t wrap_##name parameters                              \
    {                                                                       \
        nccl_type_##name *target = forward_to;                              \
        struct nccl_call call = {.function = "nccl" #name, .code = target}; \
        (rule);                                                             \
        return conclude(&call, target arguments);                           \
    }
#include "interpose/table/nccl.def"

static void *const wrappers[NCCL_ENTRY_COUNT] = {
#define CALL(name, ...) [NCCL_ENTRY_##name] = wrap_##name,
#include "interpose/table/nccl.def"
};

/* As with the driver's hooks, neither a call within a call nor a forked child's is ours. */
static void *route(enum nccl_entry entry, void *target)
{
    if (process_id() != wrapped_process || forward_to)
        return target;
    forward_to = target;
    return wrappers[entry];
}

void nccl_attach(struct interpose_preload *preload, void (*after_collective)(void))
{
    seek_boundary = after_collective;
    wrapped_process = process_id();
    preload->route_nccl = route;
    rebinding_start(preload);
}

bool nccl_has_this_thread(void)
{
    return forward_to || group_is_open();
}
