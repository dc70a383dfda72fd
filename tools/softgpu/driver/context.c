#include "tools/softgpu/driver/context.h"

#include <stdlib.h>

#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/settings.h"

#define STACK_DEPTH 64

#if CUDA_VERSION < 13000
typedef CUresult (*PFN_cuCtxSynchronize_v13000)(CUcontext);
typedef CUresult (*PFN_cuCtxGetDevice_v13000)(CUdevice *, CUcontext);
#endif
#if CUDA_VERSION < 12050
typedef struct CUctxCreateParams_st CUctxCreateParams;
typedef CUresult (*PFN_cuCtxCreate_v12050)(CUcontext *, CUctxCreateParams *, unsigned, CUdevice);
#endif

static const struct kind context_kind = {free};

static CUcontext primaries[DEVICES_MAX]; /* their handles last for ever, active or not */
static unsigned primary_users[DEVICES_MAX];

static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local unsigned depth;

static CUcontext context_find(CUcontext handle)
{
    CUcontext context = object_find(&context_kind, handle);

    return context && context->active ? context : NULL;
}

CUcontext context_current(void)
{
    return depth ? context_find(stack[depth - 1]) : NULL;
}

CUcontext context_owning(const struct object *object)
{
    while (object && object->kind != &context_kind)
        object = object->owner;
    return (CUcontext)object;
}

static void activate(CUcontext context, CUdevice ordinal)
{
    context->active = true;
    context->ordinal = ordinal;
    context->limits[CU_LIMIT_STACK_SIZE] = 1024;
}

static void deactivate(CUcontext context)
{
    queues_drain();
    object_destroy_children(context);
    streams_forget_finished(context);
    context->active = false;
}

ENTRY(INITIALIZED, cuDevicePrimaryCtxRetain, , 7000, (CUcontext * context, CUdevice ordinal),
      (context, ordinal))
{
    if (!device_exists(ordinal) || !context)
        return context ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    if (!primaries[ordinal])
        primaries[ordinal] = object_create(&context_kind, sizeof **context, NULL);
    if (!primaries[ordinal]->active)
        activate(primaries[ordinal], ordinal);
    primary_users[ordinal]++;
    return GIVE(context, primaries[ordinal]);
}

ENTRY(INITIALIZED, cuDevicePrimaryCtxRelease, _v2, 11000, (CUdevice ordinal), (ordinal))
{
    if (!device_exists(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    if (!primary_users[ordinal])
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary_users[ordinal] == 0)
        deactivate(primaries[ordinal]);
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuDevicePrimaryCtxReset, _v2, 11000, (CUdevice ordinal), (ordinal))
{
    if (!device_exists(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    if (primaries[ordinal])
        deactivate(primaries[ordinal]);
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuDevicePrimaryCtxGetState, , 7000,
      (CUdevice ordinal, unsigned *flags, int *active), (ordinal, flags, active))
{
    if (!device_exists(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    return GIVE(flags, 0) ? CUDA_ERROR_INVALID_VALUE
                          : GIVE(active, primaries[ordinal] && primaries[ordinal]->active);
}

ENTRY(INITIALIZED, cuCtxPushCurrent, _v2, 4000, (CUcontext context), (context))
{
    if (!object_find(&context_kind, context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == STACK_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuCtxPopCurrent, _v2, 4000, (CUcontext * context), (context))
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuCtxSetCurrent, , 4000, (CUcontext context), (context))
{
    if (context && !object_find(&context_kind, context))
        return CUDA_ERROR_INVALID_CONTEXT;
    depth -= depth > 0;
    return context ? do_cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuCtxGetCurrent, , 4000, (CUcontext * context), (context))
{
    return GIVE(context, depth ? stack[depth - 1] : NULL);
}

ENTRY(HEALTHY, cuCtxCreate, _v2, 3020, (CUcontext * context, unsigned flags, CUdevice ordinal),
      (context, flags, ordinal))
{
    if (!context || flags & ~(unsigned)CU_CTX_FLAGS_MASK)
        return CUDA_ERROR_INVALID_VALUE;
    if (!device_exists(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    if (depth == STACK_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *context = object_create(&context_kind, sizeof **context, NULL);
    activate(*context, ordinal);
    return do_cuCtxPushCurrent_v2(*context);
}

ENTRY(HEALTHY, cuCtxCreate, _v3, 11040,
      (CUcontext * context, CUexecAffinityParam *affinity, int count, unsigned flags,
       CUdevice ordinal),
      (context, affinity, count, flags, ordinal))
{
    return affinity && count ? lacks("contexts with an affinity")
                             : do_cuCtxCreate_v2(context, flags, ordinal);
}

ENTRY(HEALTHY, cuCtxCreate, _v4, 12050,
      (CUcontext * context, CUctxCreateParams *parameters, unsigned flags, CUdevice ordinal),
      (context, parameters, flags, ordinal))
{
    (void)parameters; /* they choose among hardware that softgpu does not have */
    return do_cuCtxCreate_v2(context, flags, ordinal);
}

ENTRY(INITIALIZED, cuCtxDestroy, _v2, 4000, (CUcontext context), (context))
{
    if (!context_find(context) || context == primaries[context->ordinal])
        return CUDA_ERROR_INVALID_CONTEXT;
    depth -= context == context_current();
    deactivate(context);
    object_destroy(context);
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuCtxGetDevice, _v2, 13000, (CUdevice * ordinal, CUcontext context),
      (ordinal, context))
{
    context = context ? context_find(context) : context_current();
    return context ? GIVE(ordinal, context->ordinal) : CUDA_ERROR_INVALID_CONTEXT;
}

ENTRY(INITIALIZED, cuCtxGetDevice, , 2000, (CUdevice * ordinal), (ordinal))
{
    return do_cuCtxGetDevice_v2(ordinal, NULL);
}

ENTRY(HEALTHY, cuCtxSynchronize, _v2, 13000, (CUcontext context), (context))
{
    context = context ? context_find(context) : context_current();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (capture_forbids_waiting(context))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return wait_for_device();
}

ENTRY(HEALTHY, cuCtxSynchronize, , 2000, (void), ())
{
    return do_cuCtxSynchronize_v2(NULL);
}

ENTRY(CONTEXT | IDLE, cuCtxSetLimit, , 3010, (CUlimit limit, size_t value), (limit, value))
{
    if ((unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    context_current()->limits[limit] = value;
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuCtxGetLimit, , 3010, (size_t * value, CUlimit limit), (value, limit))
{
    if ((unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    return GIVE(value, context_current()->limits[limit]);
}

/* Every device can reach all memory in any case. */
ENTRY(CONTEXT | IDLE, cuCtxEnablePeerAccess, , 4000, (CUcontext peer, unsigned flags),
      (peer, flags))
{
    if (!context_find(peer) || flags)
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_CONTEXT;
    return peer->ordinal == context_current()->ordinal ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
                                                       : CUDA_SUCCESS;
}
