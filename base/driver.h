/* The CUDA driver, opened on first use. Calls through this table bypass the preload's hooks. */
#ifndef BASE_DRIVER_H
#define BASE_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

/* Each entry point at the ABI version we are written for, whatever the headers default to. */
#define DRIVER_ENTRY_POINTS(X)        \
    X(Init, 2000)                     \
    X(DriverGetVersion, 2020)         \
    X(GetErrorName, 6000)             \
    X(DeviceGet, 2000)                \
    X(DeviceGetCount, 2000)           \
    X(DeviceGetName, 2000)            \
    X(DeviceGetAttribute, 2000)       \
    X(DevicePrimaryCtxRetain, 7000)   \
    X(DevicePrimaryCtxRelease, 11000) \
    X(DevicePrimaryCtxGetState, 7000) \
    X(CtxGetCurrent, 4000)            \
    X(CtxGetDevice, 2000)             \
    X(CtxSynchronize, 2000)           \
    X(CtxPushCurrent, 4000)           \
    X(CtxPopCurrent, 4000)            \
    X(ModuleLoadData, 2000)           \
    X(ModuleLoadDataEx, 2010)         \
    X(ModuleUnload, 2000)             \
    X(ModuleGetGlobal, 3020)          \
    X(FuncGetAttribute, 2020)         \
    X(LibraryLoadData, 12000)         \
    X(LibraryUnload, 12000)           \
    X(LibraryGetKernel, 12000)        \
    X(LibraryGetGlobal, 12000)        \
    X(KernelGetFunction, 12000)       \
    X(KernelGetAttribute, 12000)      \
    X(StreamGetCtx, 9020)             \
    X(ModuleGetFunction, 2000)        \
    X(MemAlloc, 3020)                 \
    X(MemFree, 3020)                  \
    X(MemGetInfo, 3020)               \
    X(MemGetAddressRange, 3020)       \
    X(MemHostRegister, 6050)          \
    X(MemHostUnregister, 4000)        \
    X(MemHostGetDevicePointer, 3020)  \
    X(MemcpyHtoDAsync, 3020)          \
    X(MemcpyDtoHAsync, 3020)          \
    X(MemsetD8Async, 3020)            \
    X(StreamCreate, 2000)             \
    X(StreamDestroy, 4000)            \
    X(StreamQuery, 2000)              \
    X(StreamSynchronize, 2000)        \
    X(StreamIsCapturing, 10000)       \
    X(StreamWaitEvent, 3020)          \
    X(StreamBatchMemOp, 11070)        \
    X(StreamWriteValue32, 11070)      \
    X(EventCreate, 2000)              \
    X(EventDestroy, 4000)             \
    X(EventRecord, 2000)              \
    X(EventSynchronize, 2000)         \
    X(EventQuery, 2000)               \
    X(LaunchKernel, 4000)             \
    X(ThreadExchangeStreamCaptureMode, 10010)

/* The build's headers may be older than the driver. */
#if CUDA_VERSION < 12030
typedef CUresult (*PFN_cuFuncGetName_v12030)(const char **name, CUfunction function);
typedef CUresult (*PFN_cuKernelGetName_v12030)(const char **name, CUkernel kernel);
#endif
#if CUDA_VERSION < 12040
typedef CUresult (*PFN_cuModuleGetFunctionCount_v12040)(unsigned *count, CUmodule module);
typedef CUresult (*PFN_cuFuncGetParamInfo_v12040)(CUfunction function, size_t index, size_t *offset,
                                                  size_t *bytes);
typedef CUresult (*PFN_cuKernelGetParamInfo_v12040)(CUkernel kernel, size_t index, size_t *offset,
                                                    size_t *bytes);
typedef CUresult (*PFN_cuLibraryGetKernelCount_v12040)(unsigned *count, CUlibrary library);
#endif

#define ATTRIBUTE_DEVICE_UPDATABLE 13 /* CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE */

/* We can do without these, which are NULL if the driver lacks them. */
#define DRIVER_OPTIONAL_ENTRY_POINTS(X)    \
    X(PointerGetAttributes, 7000)          \
    X(LibraryGetManaged, 12000)            \
    X(FuncGetName, 12030)                  \
    X(KernelGetName, 12030)                \
    X(ModuleGetFunctionCount, 12040)       \
    X(LibraryGetKernelCount, 12040)        \
    X(FuncGetParamInfo, 12040)             \
    X(KernelGetParamInfo, 12040)           \
    X(MemAddressReserve, 10020)            \
    X(MemAddressFree, 10020)               \
    X(MemGetAllocationGranularity, 10020)  \
    X(MemCreate, 10020)                    \
    X(MemRelease, 10020)                   \
    X(MemMap, 10020)                       \
    X(MemUnmap, 10020)                     \
    X(MemSetAccess, 10020)                 \
    X(GraphExecKernelNodeSetParams, 12000) \
    X(GraphGetEdges, 10000)                \
    X(Array3DGetDescriptor, 3020)          \
    X(GraphGetNodes, 10000)                \
    X(GraphNodeGetType, 10000)             \
    X(GraphKernelNodeGetParams, 12000)     \
    X(GraphKernelNodeGetAttribute, 11000)  \
    X(GraphMemcpyNodeGetParams, 10000)     \
    X(GraphMemsetNodeGetParams, 10000)     \
    X(GraphBatchMemOpNodeGetParams, 11070) \
    X(GraphChildGraphNodeGetGraph, 10000)  \
    X(GraphMemAllocNodeGetParams, 11040)   \
    X(GraphMemFreeNodeGetParams, 11040)

struct driver {
#define X(name, version) PFN_cu##name##_v##version name;
    DRIVER_ENTRY_POINTS(X)
    DRIVER_OPTIONAL_ENTRY_POINTS(X)
#undef X
};

/* Valid once driver_load has succeeded: cu.MemAlloc(...) is cuMemAlloc(...). */
extern struct driver cu;

#define CALL_OPTIONAL(name, ...) (cu.name ? cu.name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)

int driver_load(void);

/* Turns a driver result into a status, with a message that starts "cannot ACTION". */
int driver_check(CUresult result, const char *action);

struct context_visit {
    bool pushed;
    CUstreamCaptureMode capture_mode;
};

/* Makes a context current, unless it is NULL, and exempts this thread from others' captures. */
int driver_enter(CUcontext context, struct context_visit *visit);
void driver_leave(struct context_visit *visit);

#endif
