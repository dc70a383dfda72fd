/* What a wrapper does around one of NCCL's calls. Each row of interpose/table/nccl.def uses one of
 * these. */
#ifndef INTERPOSE_NCCL_RULES_H
#define INTERPOSE_NCCL_RULES_H

#include "interpose/nccl/communicators.h"
#include "interpose/nccl/marks.h"

struct nccl_call {
    const char *function;
    const void *code; /* its address, which tells the library */

    /* Set by the rule. */
    void (*conclude)(struct nccl_call *call, ncclResult_t result);
    ncclComm_t comm;
    uint64_t serial; /* of that communicator, or 0 */
    struct mark *mark;
    bool is_captured;
    const ncclResult_t *error;
    size_t earlier_births;

    bool offers_boundary; /* set by `conclude` */
};

/* A call on a non-blocking communicator returns NCCL_IN_PROGRESS, and goes on in the background. */
static inline bool is_accepted(ncclResult_t result)
{
    return result == NCCL_OK || result == NCCL_IN_PROGRESS;
}

/* ---- lives.c: NCCL puts a new communicator in `made` ---- */

void joins(struct nccl_call *call, ncclComm_t *made, const ncclUniqueId *ids, int id_count,
           int rank, int size);
void joins_as_every_rank(struct nccl_call *call, ncclComm_t *made, int size);
void splits(struct nccl_call *call, ncclComm_t parent, int color, ncclComm_t *made);
void shrinks(struct nccl_call *call, ncclComm_t parent, const int *excluded, int count, int flags,
             ncclComm_t *made);
void grows(struct nccl_call *call, ncclComm_t parent, int size, ncclComm_t *made);

void finalizes(ncclComm_t comm);
void revokes(ncclComm_t comm);
void destroys(struct nccl_call *call, ncclComm_t comm);

/* For operations.c: this thread's call or outermost group has ended, or `parent` has settled. */
void births_conclude(ncclResult_t result);
void births_settle(ncclComm_t parent, ncclResult_t result);

/* ---- operations.c ---- */

void operates(struct nccl_call *call, ncclComm_t comm, cudaStream_t stream, enum waits waits);

/* For another call that may go on in the background, during which NCCL must not be asked. */
void works_on(struct nccl_call *call, ncclComm_t comm);

void opens_group(struct nccl_call *call);
void closes_group(struct nccl_call *call);
void discards_group(struct nccl_call *call);
void asks_for_error(struct nccl_call *call, ncclComm_t comm, const ncclResult_t *error);

bool group_is_open(void);

/* Stops following those that this thread has in progress on a communicator. */
void operations_abandon(uint64_t communicator);

#endif
