/* A library that is linked against NCCL. */
#include "tests/nccl/mocks/nccl.h"

#pragma weak ncclWaitSignal

static nccl_type_GroupEnd *const volatile end_group = ncclGroupEnd;

bool plugin_broadcast(void)
{
    ncclComm_t comm;
    return !ncclCommInitRank(&comm, 1, (ncclUniqueId){"plug-in"}, 0) && !ncclGroupStart() &&
           !ncclBcast(NULL, 0, 0, 0, comm, NULL) && !end_group();
}

bool plugin_sees_more(void)
{
    return ncclWaitSignal != NULL;
}
