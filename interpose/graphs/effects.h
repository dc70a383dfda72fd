/* What running a node, or a whole graph, does that tracing must hear of. */
#ifndef INTERPOSE_GRAPHS_EFFECTS_H
#define INTERPOSE_GRAPHS_EFFECTS_H

#include "interpose/memory/targets.h"
#include "interpose/program/contexts.h"

enum effect_kind {
    EFFECT_MARKS,
    EFFECT_WRITES,
    EFFECT_ALLOCATES,
    EFFECT_FREES
};

struct effect {
    enum effect_kind kind;
    struct context *context; /* whose cards are marked */
    struct target target;    /* of an allocation, a single row */
};

/* Zeroed, it is none. Adding never fails: what cannot be kept makes it opaque. */
struct effects {
    struct effect *items;
    size_t count, capacity;
    bool is_opaque;
    char *reason; /* the first; may be NULL */
};

/* Marks are kept once for each context. */
void effects_add(struct effects *effects, struct effect effect);
void effects_add_write(struct effects *effects, struct target target);
void effects_add_all(struct effects *effects, const struct effects *more);
void effects_make_opaque(struct effects *effects, const char *reason);

/* Leaves out the memory that is both allocated and freed here, and so never outlives a launch. */
void effects_drop_scratch(struct effects *effects);

bool effects_equal(const struct effects *a, const struct effects *b);
void effects_report(const struct effects *effects);
void effects_free(struct effects *effects);

#endif
