/* All that libconcordia-preload.so and libconcordia.so.0 agree on. */
#ifndef INTERPOSE_TABLE_CONTRACT_H
#define INTERPOSE_TABLE_CONTRACT_H

#include <cuda.h>
#include <stdbool.h>

#include "base/build_config.h"
#include "interpose/table/nccl_abi.h"

#define DRIVER_SONAME "libcuda.so.1"

/* The table points to these, which CUDA 12.0 does not declare. */
struct CUgreenCtx_st;
struct CUgraphEdgeData_st;
struct CUgraphNodeParams_st;
struct CUmulticastObjectProp_st;
struct CUmemcpyAttributes_st;
struct CUDA_MEMCPY3D_BATCH_OP_st;
struct CUmemDecompressParams_st;
struct CUcheckpointLockArgs_st;
struct CUcheckpointCheckpointArgs_st;

/* ENTRY_MemFree_v2 stands for cuMemFree_v2, and type_MemFree_v2 is its type. */
enum entry {
#define ROW(name, suffix, version, stream, ...) ENTRY_##name##suffix##stream,
#include "interpose/table/entry_points.def"
    ENTRY_COUNT
};

#define ROW(name, suffix, version, stream, plan, effect, parameters, arguments) \
    typedef CUresult type_##name##suffix##stream parameters;
#include "interpose/table/entry_points.def"

/* The same for NCCL: NCCL_ENTRY_Send stands for ncclSend, and nccl_type_Send is its type. */
enum nccl_entry {
#define CALL(name, ...) NCCL_ENTRY_##name,
#include "interpose/table/nccl.def"
    NCCL_ENTRY_COUNT
};

#define CALL(name, rule, parameters, arguments) typedef ncclResult_t nccl_type_##name parameters;
#include "interpose/table/nccl.def"

/* The release and the numbering of its entries: two libraries work together if these are equal. */
static const char interpose_contract[] = CONCORDIA_VERSION
#define ROW(name, suffix, version, stream, ...) " " #name #suffix #stream
#include "interpose/table/entry_points.def"
#define CALL(name, ...) " nccl" #name
#include "interpose/table/nccl.def"
    ;

/*
 * Returns the function that this thread must call next, with the program's arguments, in place of
 * the driver's `target`: the entry's hook, or `target` itself.
 */
typedef void *interpose_router(enum entry entry, void *target);

/* What the two libraries share. It lies in the preload library, and lasts. */
struct interpose_preload {
    /* Set by the preload library. */
    _Atomic bool program_has_runtime;
    const char *_Atomic stranger_called;     /* a lasting phrase, or NULL */
    bool (*is_stranger)(const char *symbol); /* supposing that the driver has such a function */
    void *(*nccl_door)(enum nccl_entry entry, void *target); /* or `target`, if it lacks one */
    _Atomic bool nccl_lacks_doors;

    /* Set by the runtime. */
    void (*_Atomic before_unload)(void); /* called before each dlclose */
    void (*_Atomic after_load)(void);    /* and each dlopen and dlsym, which may follow a load */
    void *(*_Atomic route_nccl)(enum nccl_entry entry, void *target); /* as interpose_router */
};

/* Returns NULL, and does nothing, unless `contract` is this library's own. May be repeated. */
__attribute__((visibility("default"))) interpose_router *
concordia_interpose_attach(const char *contract, struct interpose_preload *preload);

#endif
