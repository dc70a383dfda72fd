/* The program's device memory, as the hooks have seen it come and go. Any thread may call. */
#ifndef INTERPOSE_MEMORY_ALLOCATIONS_H
#define INTERPOSE_MEMORY_ALLOCATIONS_H

#include <concordia.h>

#include "interpose/program/contexts.h"

/* Memory that kernels of its context can read now, and that only this process's GPU work writes. */
struct allocation {
    CUdeviceptr address;
    uint64_t bytes;
    uint64_t id;                       /* as in interpose/memory/referents.h */
    char name[CONCORDIA_NAME_MAX + 1]; /* never given twice, and the same from run to run */
};

/* A copy of the list, for the caller to free. It is true only while the turnstile is closed. */
int allocations_list(const struct context *context, struct allocation **list, size_t *count);

/* Whether the whole range lies in such memory, so that every write to it can be seen. */
bool allocations_cover(const struct context *context, CUdeviceptr address, uint64_t bytes);

/* Whether any of the range is memory that the hooks have seen, whether or not it can be logged. */
bool allocations_overlap(CUdeviceptr address, uint64_t bytes);

/* Living memory that cannot be logged, one line for each kind and the call that made it. */
struct unprotected {
    const char *what; /* static, as in "managed memory (cuMemAllocManaged)" */
    uint64_t count, bytes;
};

#define UNPROTECTED_KINDS_MAX 16

size_t allocations_unprotected(struct unprotected list[static UNPROTECTED_KINDS_MAX]);

/* What this thread's calls have done to the memory since it last asked. */
struct memory_news {
    uint64_t digest;      /* of the allocations that came and went; 0 if none did */
    const char *unlogged; /* as `what` above, if it has made memory that can never be logged */
};

struct memory_news allocations_take_news(void);

/* A variable, and the code that it belongs to. `module` counts loads from 1. */
struct variable_place {
    uint64_t module, code_digest;
    const char *name;
    CUdeviceptr address;
    size_t bytes;
};

/* True: it is new, and can be logged. Adding an address again does nothing. */
bool allocations_add_variable(struct context *context, const struct variable_place *place);
void allocations_remove_variables(uint64_t module);

/* A green context's memory belongs to its primary one, its `heir`. Others have none. */
void allocations_forget_context(const struct context *context, struct context *heir);

#endif
