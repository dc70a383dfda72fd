/* Turns operations into launches. */
#ifndef SOFTGPU_NCCL_OPERATIONS_H
#define SOFTGPU_NCCL_OPERATIONS_H

#include "tools/softgpu/nccl/communicator.h"

#define GROUP_OPERATIONS_MAX 64

struct operation {
    enum {
        ALL_REDUCE,
        ALL_GATHER,
        BROADCAST,
        SEND,
        RECEIVE,
        STICK
    } kind;
    const void *from;
    void *to;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int peer; /* or the root */
    ncclComm_t comm;
    CUstream stream;
};

/* In order, but neighbouring sends and receives of one communicator and stream run side by side. */
ncclResult_t operations_launch(const struct operation *operations, size_t count);

#endif
