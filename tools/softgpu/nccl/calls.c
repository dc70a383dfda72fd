/* The entry points that ask for operations: their checks, their groups, and injected faults. */
#include "tools/softgpu/nccl/operations.h"
#include "tools/softgpu/support.h"

static _Thread_local struct {
    unsigned depth;
    size_t count;
    struct operation operations[GROUP_OPERATIONS_MAX];
} group;

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (group.depth == 0)
        return ncclInvalidUsage;
    if (--group.depth > 0)
        return ncclSuccess;
    size_t count = group.count;
    group.count = 0;
    return operations_launch(group.operations, count);
}

static void inject_faults(struct operation *operation)
{
    ncclComm_t comm = operation->comm;
    uint64_t number = ++comm->operations;

    if (number != comm->faults.error_at && number != comm->faults.stick_at)
        return;
    complain("NCCL operation %llu never ends, as SOFTGPU_NCCL_FAULT asks",
             (unsigned long long)number);
    operation->kind = STICK;
    if (number == comm->faults.error_at)
        comm->has_injected_error = true;
}

static ncclResult_t ask(struct operation operation)
{
    ncclComm_t comm = operation.comm;

    if (!comm || (unsigned)operation.type > ncclBfloat16 || operation.peer < 0 ||
        operation.peer >= comm->room.size || room_check_arrivals(&comm->room) != ncclSuccess)
        return ncclInvalidArgument;
    if (group.count == GROUP_OPERATIONS_MAX) {
        complain("its NCCL has room for %d operations in a group", GROUP_OPERATIONS_MAX);
        return ncclInvalidUsage;
    }
    inject_faults(&operation);
    if (group.depth == 0)
        return operations_launch(&operation, 1);
    group.operations[group.count++] = operation;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    if (type < ncclInt32 || type == ncclFloat16 || type > ncclFloat64 ||
        (unsigned)reduction > ncclMin) {
        complain("its NCCL reduces only numbers of 32 or 64 bits, by sum, product, max or min");
        return ncclInvalidArgument;
    }
    return ask((struct operation){ALL_REDUCE, from, to, count, type, reduction, 0, comm, stream});
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return ask((struct operation){ALL_GATHER, from, to, count, type, ncclSum, 0, comm, stream});
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream)
{
    return ask((struct operation){BROADCAST, from, to, count, type, ncclSum, root, comm, stream});
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return ask((struct operation){SEND, from, NULL, count, type, ncclSum, peer, comm, stream});
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return ask((struct operation){RECEIVE, NULL, to, count, type, ncclSum, peer, comm, stream});
}
