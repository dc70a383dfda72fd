/* One rank's end of a communicator. */
#ifndef SOFTGPU_NCCL_COMMUNICATOR_H
#define SOFTGPU_NCCL_COMMUNICATOR_H

#include <cuda.h>

#include "tools/softgpu/nccl/faults.h"
#include "tools/softgpu/nccl/room.h"

struct ncclComm {
    struct room room;
    struct faults faults;
    uint64_t operations; /* asked for so far */
    atomic_bool has_injected_error;

    CUcontext context;
    CUmodule module;
    CUfunction exchange, fold;
    CUdeviceptr room_address; /* of room.memory */
    CUdeviceptr scratch;      /* CHANNEL_BYTES for each rank */
    CUevent last_work;        /* orders operations that are in different streams */
};

/* The device's address of something in the room. */
static inline CUdeviceptr device_address(ncclComm_t comm, const void *shared)
{
    return comm->room_address + ((uintptr_t)shared - (uintptr_t)comm->room.memory);
}

/* Complains of a failed driver call. */
ncclResult_t from_driver(CUresult result);

#endif
