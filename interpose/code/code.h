/* What is known of a module or a library that the program has loaded. */
#ifndef INTERPOSE_CODE_CODE_H
#define INTERPOSE_CODE_CODE_H

#include <pthread.h>

#include "base/table.h"
#include "interpose/code/loaded.h"
#include "interpose/memory/allocations.h"
#include "interpose/program/contexts.h"
#include "interpose/ptx/parameters.h"

#define REASON_BYTES 400

struct kernel {
    struct table_node node;
    bool marks;
    char *opaque; /* the instrumenter's reason, or NULL */
    char *phrase; /* for trace_opaque, made at its first opaque launch */

    /* For replay. */
    struct ptx_parameter *parameters; /* if its PTX shows a struct among them */
    size_t parameter_count;
    uint64_t cluster_shape;      /* a digest of what the program has required of its clusters */
    struct signature *signature; /* made at its first launch, and freed with it */

    char name[];
};

struct variable {
    struct table_node node;
    char name[];
};

/* The code in one context. */
struct instance {
    struct instance *next;
    struct context *context;
    pthread_mutex_t lock; /* held while it is made ready, which may wait for its device */
    bool is_ready;
    _Atomic CUdeviceptr hooks; /* once they are bound */
    char opaque[REASON_BYTES]; /* why they are not, if the code was rewritten */
};

struct code {
    struct code *next;
    struct loaded loaded;
    struct context *home; /* NULL for a library */
    uint64_t number;
    bool is_rewritten;
    char opaque[REASON_BYTES]; /* why it was not */
    struct table kernels, variables;
    struct instance *instances;

    /* For replay, in automatic mode. */
    uint64_t digest;
    const char *doubt; /* why its kernels cannot be replayed, as a clause; or NULL */
    bool structs_are_known;
};

/* These find or add. NULL: no memory. */
struct kernel *code_kernel(struct code *code, const char *name);
struct variable *code_variable(struct code *code, const char *name);
struct instance *code_instance(struct code *code, struct context *context);

static inline struct variable_place code_place(const struct code *code, const char *variable)
{
    return (struct variable_place){
        .module = code->number, .code_digest = code->digest, .name = variable};
}

void code_forget_context(struct code *code, const struct context *context);
void code_free(struct code *code);

#endif
