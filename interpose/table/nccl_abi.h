/*
 * What we need of NCCL's types, so that the build needs no nccl.h. The tests include NVIDIA's
 * header first, and hold these constants and the table of calls to it.
 */
#ifndef INTERPOSE_TABLE_NCCL_ABI_H
#define INTERPOSE_TABLE_NCCL_ABI_H

#include <stddef.h>

#define NCCL_OK 0
#define NCCL_IN_PROGRESS 7
#define NCCL_NO_COLOR (-1)
#define NCCL_SHRINK_ABORTS 1
#define NCCL_ID_BYTES 128

#ifndef NCCL_VERSION_CODE
typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow *ncclWindow_t;
typedef struct ncclConfig ncclConfig_t;
typedef struct ncclSimInfo ncclSimInfo_t;
typedef struct ncclWaitSignalDesc ncclWaitSignalDesc_t;
typedef struct {
    char internal[NCCL_ID_BYTES];
} ncclUniqueId;
#endif

/* The calls that we make ourselves, besides ncclCommGetAsyncError. */
typedef ncclResult_t nccl_type_CommCount(ncclComm_t comm, int *size);
typedef ncclResult_t nccl_type_CommUserRank(ncclComm_t comm, int *rank);
typedef const char *nccl_type_GetErrorString(ncclResult_t result);

#endif
