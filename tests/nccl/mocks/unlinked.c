/* A library that leaves it to the program to load an NCCL before its first call. */
#include "tests/nccl/mocks/nccl.h"

bool plugin_broadcast(void)
{
    ncclComm_t comm;
    return !ncclCommInitRank(&comm, 1, (ncclUniqueId){"plug-in"}, 0) &&
           !ncclBcast(NULL, 0, 0, 0, comm, NULL);
}
