/* What the engine uses of NCCL, which it opens at run time and needs no header of. */
#ifndef LLM_NCCL_ABI_H
#define LLM_NCCL_ABI_H

#include <cuda.h>

#define NCCL_BYTES 1 /* ncclUint8 */

struct ncclComm;

struct nccl_id {
    char bytes[128];
};

/* All but the first return 0 for success. */
struct nccl {
    const char *(*GetErrorString)(int result);
    int (*GetUniqueId)(struct nccl_id *id);
    int (*CommInitRank)(struct ncclComm **comm, int ranks, struct nccl_id id, int rank);
    int (*CommDestroy)(struct ncclComm *comm);
    int (*Send)(const void *from, size_t count, int type, int peer, struct ncclComm *comm,
                CUstream stream);
    int (*Recv)(void *to, size_t count, int type, int peer, struct ncclComm *comm, CUstream stream);
    int (*Broadcast)(const void *from, void *to, size_t count, int type, int root,
                     struct ncclComm *comm, CUstream stream);
};

#endif
