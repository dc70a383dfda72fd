/*
 * A green context, which softgpu lacks: here a plain one that keeps the primary context alive. The
 * preload library takes these for the driver's functions, and so does not see the calls they make.
 */
#include <cuda.h>
#include <stddef.h>

#if CUDA_VERSION >= 12050
static CUcontext context;

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned flags,
                                int priority)
{
    (void)greenCtx;
    CUcontext primary;
    CUresult result = cuDevicePrimaryCtxRetain(&primary, 0);
#if CUDA_VERSION >= 13000
    result = result ? result : cuCtxCreate(&context, NULL, 0, 0);
#else
    result = result ? result : cuCtxCreate(&context, 0, 0);
#endif
    result = result ? result : cuStreamCreateWithPriority(phStream, flags, priority);
    return result ? result : cuCtxPopCurrent(&context);
}

CUresult cuGreenCtxDestroy(CUgreenCtx hCtx)
{
    (void)hCtx;
    CUresult result = cuCtxDestroy(context);
    return result ? result : cuDevicePrimaryCtxRelease(0);
}
#endif
