#include "tests/nccl/mocks/nccl.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct ncclComm {
    int rank, size;
    atomic_bool has_ended;
    atomic_int questions_left;
    ncclComm_t child, *child_at; /* which is filled in when the call ends */
};

static struct ncclComm pool[64];
static size_t pool_used;
static bool blocks = true;
static atomic_uint questions;

static unsigned depth;
static ncclComm_t grouped;

void mock_stop_blocking(void)
{
    blocks = false;
}

unsigned mock_questions(void)
{
    return questions;
}

static void end_call(ncclComm_t comm)
{
    if (comm->child_at)
        *comm->child_at = comm->child;
    comm->child_at = NULL;
}

static ncclResult_t run(ncclComm_t comm)
{
    if (depth > 0)
        grouped = comm;
    else if (blocks)
        end_call(comm);
    else
        comm->questions_left = 2;
    return blocks || depth > 0 ? NCCL_OK : NCCL_IN_PROGRESS;
}

static ncclComm_t create(int rank, int size)
{
    pool[pool_used] = (struct ncclComm){.rank = rank, .size = size};
    return &pool[pool_used++];
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank)
{
    (void)id;
    return rank < size ? run(*made = create(rank, size)) : MOCK_INVALID_ARGUMENT;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config)
{
    (void)id_count, (void)config;
    return ncclCommInitRank(made, size, ids[0], rank);
}

ncclResult_t ncclCommInitAll(ncclComm_t *made, int size, const int *devices)
{
    (void)devices;
    for (int rank = 0; rank < size; rank++)
        made[rank] = create(rank, size);
    return NCCL_OK;
}

static ncclResult_t beget(ncclComm_t parent, ncclComm_t child, ncclComm_t *made)
{
    *made = NULL;
    parent->child = child;
    parent->child_at = made;
    return run(parent);
}

/* Into halves, in which the key is the rank. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made,
                           ncclConfig_t *config)
{
    (void)config;
    return beget(comm, color == NCCL_NO_COLOR ? NULL : create(key, comm->size / 2), made);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *made,
                            ncclConfig_t *config, int flags)
{
    (void)excluded, (void)config, (void)flags;
    return beget(comm, create(comm->rank, comm->size - count), made);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
    *size = comm->size;
    return NCCL_OK;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    *rank = comm->rank;
    return NCCL_OK;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    if (gettid() != getpid()) {
        if (comm->has_ended || comm->questions_left > 0)
            abort();
        questions++;
    }
    if (comm->questions_left > 0 && --comm->questions_left == 0)
        end_call(comm);
    *error = comm->questions_left > 0 ? NCCL_IN_PROGRESS : NCCL_OK;
    return NCCL_OK;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    comm->has_ended = true;
    return NCCL_OK;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags)
{
    (void)flags;
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                    ncclWindow_t *window, int flags)
{
    (void)buffer, (void)bytes, (void)window, (void)flags;
    return run(comm);
}

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags)
{
    (void)flags;
    return run(comm);
}

ncclResult_t ncclCommResume(ncclComm_t comm)
{
    return run(comm);
}

ncclResult_t ncclGroupStart(void)
{
    depth++;
    return NCCL_OK;
}

ncclResult_t ncclGroupEnd(void)
{
    return --depth == 0 ? run(grouped) : NCCL_OK;
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *estimate)
{
    (void)estimate;
    depth--;
    return NCCL_OK;
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    (void)buffer, (void)count, (void)type, (void)stream;
    return comm && root < comm->size ? run(comm) : MOCK_INVALID_ARGUMENT;
}
