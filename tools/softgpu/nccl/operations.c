#include "tools/softgpu/nccl/operations.h"

#include "base/util.h"

/* The argument of `exchange`. Each of its threads serves one channel, in one direction. */
struct plan {
    CUdeviceptr aborted;
    uint64_t count;
    struct transfer {
        CUdeviceptr channel, buffer;
        uint64_t bytes;
        uint32_t thread, sends;
    } transfers[GROUP_OPERATIONS_MAX];
};

_Static_assert(sizeof(struct plan) == 2064 && offsetof(struct channel, piece) == 128,
               "kernels.ptx knows these");

static size_t type_bytes(ncclDataType_t type)
{
    static const unsigned char sizes[] = {
        [ncclInt8] = 1,    [ncclUint8] = 1,    [ncclInt32] = 4,   [ncclUint32] = 4,
        [ncclInt64] = 8,   [ncclUint64] = 8,   [ncclFloat16] = 2, [ncclFloat32] = 4,
        [ncclFloat64] = 8, [ncclBfloat16] = 2,
    };

    return sizes[type];
}

static void plan_send(struct plan *plan, ncclComm_t comm, int peer, CUdeviceptr from, size_t bytes)
{
    struct channel *channel = &comm->room.memory->channels[comm->room.rank][peer];

    plan->transfers[plan->count++] =
        (struct transfer){device_address(comm, channel), from, bytes, 2 * peer + 1, true};
}

static void plan_receive(struct plan *plan, ncclComm_t comm, int peer, CUdeviceptr to, size_t bytes)
{
    struct channel *channel = &comm->room.memory->channels[peer][comm->room.rank];

    plan->transfers[plan->count++] =
        (struct transfer){device_address(comm, channel), to, bytes, 2 * peer, false};
}

static void plan_gather(struct plan *plan, ncclComm_t comm, CUdeviceptr from, CUdeviceptr to,
                        size_t bytes)
{
    for (int peer = 0; peer < comm->room.size; peer++) {
        plan_send(plan, comm, peer, from, bytes);
        plan_receive(plan, comm, peer, to + peer * bytes, bytes);
    }
}

static void plan_operation(struct plan *plan, const struct operation *operation)
{
    ncclComm_t comm = operation->comm;
    CUdeviceptr from = (uintptr_t)operation->from, to = (uintptr_t)operation->to;
    size_t bytes = operation->count * type_bytes(operation->type);

    switch (operation->kind) {
    case SEND:
        plan_send(plan, comm, operation->peer, from, bytes);
        break;
    case RECEIVE:
        plan_receive(plan, comm, operation->peer, to, bytes);
        break;
    case BROADCAST:
        for (int peer = 0; comm->room.rank == operation->peer && peer < comm->room.size; peer++)
            plan_send(plan, comm, peer, from, bytes);
        plan_receive(plan, comm, operation->peer, to, bytes);
        break;
    case STICK:
        plan->transfers[plan->count++] = (struct transfer){
            .channel = device_address(comm, &comm->room.memory->dead_end), .bytes = 1};
        break;
    default:
        plan_gather(plan, comm, from, to, bytes);
    }
}

static CUresult launch_plan(struct plan *plan, ncclComm_t comm, CUstream stream)
{
    plan->aborted = device_address(comm, &comm->room.memory->seats[comm->room.rank].aborted);
    return cuLaunchKernel(comm->exchange, 1, 1, 1, 2 * comm->room.size, 1, 1, 0, stream,
                          (void *[]){plan}, NULL);
}

/* Every rank gathers a piece from all and folds them in order of rank, so all get the same bits. */
static CUresult launch_all_reduce(const struct operation *operation)
{
    ncclComm_t comm = operation->comm;
    uint64_t width = type_bytes(operation->type), total = operation->count * width;
    uint32_t type = operation->type, reduction = operation->reduction;
    CUresult result = CUDA_SUCCESS;

    for (uint64_t done = 0; done < total && !result; done += CHANNEL_BYTES) {
        uint64_t bytes = min_u64(total - done, CHANNEL_BYTES);
        CUdeviceptr to = (uintptr_t)operation->to + done;
        void *arguments[] = {&to,   &comm->scratch, &bytes, &width, &comm->room.size,
                             &type, &reduction};
        struct plan plan = {0};
        plan_gather(&plan, comm, (uintptr_t)operation->from + done, comm->scratch, bytes);
        result = launch_plan(&plan, comm, operation->stream);
        if (!result)
            result =
                cuLaunchKernel(comm->fold, 1, 1, 1, 1, 1, 1, 0, operation->stream, arguments, NULL);
    }
    return result;
}

static CUresult launch_together(const struct operation *operations, size_t count)
{
    struct plan plan = {0};

    if (operations->kind == ALL_REDUCE)
        return launch_all_reduce(operations);
    for (size_t i = 0; i < count; i++)
        plan_operation(&plan, &operations[i]);
    return launch_plan(&plan, operations->comm, operations->stream);
}

static CUresult launch_in_order(const struct operation *operations, size_t count)
{
    CUstream stream = operations->stream;
    CUevent last_work = operations->comm->last_work;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = cuStreamIsCapturing(stream, &capture);

    if (!result && !capture)
        result = cuStreamWaitEvent(stream, last_work, 0);
    if (!result)
        result = launch_together(operations, count);
    return result || capture ? result : cuEventRecord(last_work, stream);
}

static bool run_side_by_side(const struct operation *a, const struct operation *b)
{
    return (a->kind == SEND || a->kind == RECEIVE) && (b->kind == SEND || b->kind == RECEIVE) &&
           a->comm == b->comm && a->stream == b->stream;
}

ncclResult_t operations_launch(const struct operation *operations, size_t count)
{
    CUresult result = CUDA_SUCCESS;

    for (size_t first = 0, end; first < count && !result; first = end) {
        for (end = first + 1;
             end < count && run_side_by_side(&operations[first], &operations[end]);)
            end++;
        result = cuCtxPushCurrent(operations[first].comm->context);
        if (!result) {
            result = launch_in_order(&operations[first], end - first);
            cuCtxPopCurrent(NULL);
        }
    }
    return from_driver(result);
}
