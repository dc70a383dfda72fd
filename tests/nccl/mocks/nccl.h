/*
 * An NCCL with no peers and no kernels, for the calls and habits that softgpu's lacks. It ends the
 * process if another thread asks about a communicator when NVIDIA's could not bear it.
 */
#ifndef TESTS_NCCL_MOCKS_NCCL_H
#define TESTS_NCCL_MOCKS_NCCL_H

#include "interpose/table/contract.h"

#define CALL(name, ...) nccl_type_##name nccl##name;
#include "interpose/table/nccl.def"
nccl_type_CommCount ncclCommCount;
nccl_type_CommUserRank ncclCommUserRank;

#define MOCK_INVALID_ARGUMENT 4

/* From now on, calls return NCCL_IN_PROGRESS, and each ends at the second question after it. */
void mock_stop_blocking(void);

/* By threads other than the main one. */
unsigned mock_questions(void);

/* The plug-in's: makes a communicator, broadcasts in a group, and says whether that went well. */
bool plugin_broadcast(void);

/* Whether its weak reference to a function that this NCCL lacks is bound. */
bool plugin_sees_more(void);

#endif
