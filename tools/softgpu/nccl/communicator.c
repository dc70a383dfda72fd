#include "tools/softgpu/nccl/communicator.h"

#include "base/clock.h"
#include "tools/softgpu/support.h"

#define VERSION_IMITATED 22809

extern const char embedded_kernels_ptx[];

ncclResult_t from_driver(CUresult result)
{
    const char *name = "an unknown error";

    if (result == CUDA_SUCCESS)
        return ncclSuccess;
    cuGetErrorName(result, &name);
    complain("NCCL got %s from the driver", name);
    return ncclUnhandledCudaError;
}

ncclResult_t ncclGetVersion(int *version)
{
    if (!version)
        return ncclInvalidArgument;
    *version = VERSION_IMITATED;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "a CUDA call failed",
        [ncclSystemError] = "a system call failed",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "another rank has ended",
        [ncclInProgress] = "not finished yet",
    };

    return (size_t)result < COUNT_OF(texts) ? texts[result] : "unknown result";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    return id ? room_create(id) : ncclInvalidArgument;
}

/* Loads it too: a first launch would wait for every kernel, one that waits for a peer included. */
static CUresult load_kernel(CUfunction *kernel, CUmodule module, const char *name)
{
    int threads;
    CUresult result = cuModuleGetFunction(kernel, module, name);

    return result ? result
                  : cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *kernel);
}

static CUresult take_device(ncclComm_t comm)
{
    struct room_memory *shared = comm->room.memory;
    CUresult result = cuCtxGetCurrent(&comm->context);

    if (!result)
        result = cuModuleLoadData(&comm->module, embedded_kernels_ptx);
    if (!result)
        result = load_kernel(&comm->exchange, comm->module, "exchange");
    if (!result)
        result = load_kernel(&comm->fold, comm->module, "fold");
    if (!result)
        result = cuMemAlloc(&comm->scratch, (size_t)comm->room.size * CHANNEL_BYTES);
    if (!result)
        result = cuEventCreate(&comm->last_work, CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = cuMemHostRegister(shared, sizeof *shared, CU_MEMHOSTREGISTER_DEVICEMAP);
    return result ? result : cuMemHostGetDevicePointer(&comm->room_address, shared, 0);
}

/* The first of these calls waits for the kernels. */
static void release_device(ncclComm_t comm)
{
    if (!comm->module || cuCtxPushCurrent(comm->context))
        return;
    cuModuleUnload(comm->module);
    if (comm->room_address)
        cuMemHostUnregister(comm->room.memory);
    if (comm->scratch)
        cuMemFree(comm->scratch);
    if (comm->last_work)
        cuEventDestroy(comm->last_work);
    cuCtxPopCurrent(NULL);
}

static ncclResult_t state_of(ncclComm_t comm)
{
    if (comm->has_injected_error)
        return ncclSystemError;
    if (!comm->faults.silent && room_lost_a_rank(&comm->room))
        return ncclRemoteError;
    return room_check_arrivals(&comm->room);
}

/* A rank that is lost after all have arrived is an asynchronous error, not a failed start. */
static ncclResult_t await_ranks(ncclComm_t comm)
{
    for (uint64_t start = clock_now();; clock_back_off(start)) {
        ncclResult_t state = state_of(comm);
        if (state == ncclRemoteError && room_check_arrivals(&comm->room) == ncclSuccess)
            return ncclSuccess;
        if (state != ncclInProgress)
            return state;
    }
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    struct faults faults;

    if (!made || rank < 0 || rank >= size || (config && config->magic != NCCL_CONFIG_MAGIC) ||
        !faults_read(&faults))
        return ncclInvalidArgument;
    if (size > ROOM_SEATS) {
        complain("its NCCL has room for %d ranks, not %d", ROOM_SEATS, size);
        return ncclInvalidArgument;
    }
    ncclComm_t comm = allocate(sizeof *comm);
    comm->faults = faults;
    ncclResult_t result = room_enter(&comm->room, &id, rank, size);
    if (!result)
        result = from_driver(take_device(comm));
    if (!result)
        result = config && config->blocking == 0 ? ncclInProgress : await_ranks(comm);
    if (result != ncclSuccess && result != ncclInProgress) {
        release_device(comm);
        room_leave(&comm->room);
        free(comm);
        comm = NULL;
    }
    *made = comm;
    return result;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    return ncclCommInitRankConfig(comm, size, id, rank, NULL);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
    if (!comm || !size)
        return ncclInvalidArgument;
    *size = comm->room.size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    if (!comm || !rank)
        return ncclInvalidArgument;
    *rank = comm->room.rank;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    if (!comm || !error)
        return ncclInvalidArgument;
    *error = state_of(comm);
    return ncclSuccess;
}

static ncclResult_t end_communicator(ncclComm_t comm, bool aborts)
{
    if (!comm)
        return ncclSuccess;
    comm->room.memory->seats[comm->room.rank].aborted = aborts;
    release_device(comm);
    comm->room.memory->seats[comm->room.rank].left = !aborts;
    room_leave(&comm->room);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return end_communicator(comm, false);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return end_communicator(comm, true);
}
