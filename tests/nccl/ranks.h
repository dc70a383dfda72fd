/* Two ranks under the preload library, each in a process of its own. The test is their launcher. */
#ifndef TESTS_NCCL_RANKS_H
#define TESTS_NCCL_RANKS_H

#include "tests/trace/harness.h"
#include "tools/softgpu/nccl/abi.h"

#define NCCL(call) ck_assert_int_eq(call, ncclSuccess)
#define FOLDER "group" /* of the stores, in the scratch folder */

/* A rank's own. The first three are also the launcher's. */
extern struct rank {
    ncclUniqueId id;
    const char *stores[2];
    int processes[2];

    int number;
    ncclComm_t comm;
    CUdeviceptr word; /* number + 1 at first */
} rank;

/* Each has its context and `gpu.stream`, and exits with 0 if its function returns. */
void start_ranks(void (*first)(void), void (*second)(void));

/* Returns the first's status, as reap does, and ends the second. */
int await_first(void);

/* Both must exit with 0. */
void await_both(void);

/* Between any of the three processes. Each number is for one use. */
void tell(unsigned number);
void await_word(unsigned number);

/* ---- For a rank ---- */

void join(void);

/* For a second rank that only joins. */
void join_and_idle(void);

void all_reduce(void);
uint32_t read_word(void);

/* As a member of no group, with `word` as a region. Commits once. */
concordia_store *open_own_store(void);

uint64_t counter_of(int number, enum counter counter);

#endif
