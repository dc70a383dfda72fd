/* The hooks, one for each row of the table, and the way by which the preload reaches them. */
#include <stdatomic.h>
#include <string.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/thread.h"
#include "interpose/automatic/automatic.h"
#include "interpose/code/links.h"
#include "interpose/code/loads.h"
#include "interpose/code/lookups.h"
#include "interpose/code/registry.h"
#include "interpose/graphs/graphs.h"
#include "interpose/hooks/context_ends.h"
#include "interpose/hooks/copy_plans.h"
#include "interpose/hooks/plan.h"
#include "interpose/hooks/witness.h"
#include "interpose/loader/attachment.h"
#include "interpose/memory/copies.h"
#include "interpose/memory/memory.h"
#include "interpose/memory/referents.h"
#include "interpose/memory/reservations.h"
#include "interpose/nccl/wrappers.h"
#include "interpose/program/mode.h"
#include "interpose/program/streams.h"
#include "interpose/program/trace.h"
#include "interpose/program/turnstile.h"
#include "interpose/replay/rules.h"
#include "interpose/table/contract.h"
#include "pkernel/parking.h"

/* The driver's function for the hook that this thread is in; NULL outside a hook. */
static _Thread_local void *forward_to;

/* The process whose calls are hooked; 0 if the driver is one that the runtime cannot use. */
static atomic_int hooked_process;

#define MEANT(handle) ((handle) ? (handle) : default_stream)
#define RESOLVER(...)
#define ROW(name, suffix, version, variant, make_plan, effect, parameters, arguments) \
    static CUresult hook_##name##suffix##variant parameters                           \
    {                                                                                 \
        type_##name##suffix##variant *target = forward_to;                            \
        __attribute__((unused)) CUstream default_stream =                             \
            sizeof #variant > 1 ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;            \
        struct call call = {.function = "cu" #name};                                  \
        CUresult result;                                                              \
        plan_enter();                                                                 \
        if (replay_has_started)                                                       \
            REPLAY_##name;                                                            \
        const struct plan plan = make_plan;                                           \
        if (call.is_replayed && replay_stands_in(&call, &result)) {                   \
            replay_end(&call, result);                                                \
            turnstile_leave();                                                        \
        } else {                                                                      \
            plan_begin(&plan);                                                        \
            result = call.instead ? call.instead(&call) : CUDA_ERROR_NOT_SUPPORTED;   \
            if (result == CUDA_ERROR_NOT_SUPPORTED)                                   \
                result = target arguments;                                            \
            if (result == CUDA_SUCCESS)                                               \
                (effect);                                                             \
            plan_end(&plan, result);                                                  \
            if (replay_has_started)                                                   \
                replay_end(&call, result);                                            \
            plan_leave(&plan, result);                                                \
        }                                                                             \
        forward_to = NULL;                                                            \
        return result;                                                                \
    }
#include "interpose/table/entry_points.def"

static void *const hooks[ENTRY_COUNT] = {
#define RESOLVER(...)
#define ROW(name, suffix, version, stream, ...) \
    [ENTRY_##name##suffix##stream] = hook_##name##suffix##stream,
#include "interpose/table/entry_points.def"
};

static void *route(enum entry entry, void *target)
{
    bool is_hooked_process = process_id() == hooked_process;
    /*
     * A call from within a hooked call is the driver's or another interposer's, and is covered
     * already. A forked child has no executor, and may have inherited locks that nobody will free.
     */
    if (!is_hooked_process || forward_to)
        return target;
    forward_to = target;
    return hooks[entry];
}

interpose_router *concordia_interpose_attach(const char *contract,
                                             struct interpose_preload *preload)
{
    if (!contract || strcmp(contract, interpose_contract) != 0)
        return NULL;
    attachment_record(preload);
    if (driver_load() == CONCORDIA_OK) {
        hook_settings_read(); /* whoever needs them reports a bad one */
        witness_introduce();
        automatic_start();
        hooked_process = process_id();
        parking_announce();
        nccl_attach(preload, automatic_seek_boundary);
    }
    return route;
}
