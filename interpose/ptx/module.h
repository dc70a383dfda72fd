/* What reading keeps of a module: not its statements, but the places where code may be added. */
#ifndef INTERPOSE_PTX_MODULE_H
#define INTERPOSE_PTX_MODULE_H

#include "interpose/ptx/device_hooks.h"
#include "interpose/ptx/ptx.h"
#include "interpose/ptx/tables.h"

#define PTX_VERSION(major, minor) ((major)*1000 + (minor))

#define HOOKS_DECLARATION ".const .align 8 .u64 " DEVICE_HOOKS_SYMBOL "[2];"

enum site_kind {
    SITE_STORE, /* writes bytes that are aligned to their size, and so lie on one card */
    SITE_SHORT, /* writes within `bytes`, at most a card's worth; later stores may have joined it */
    SITE_BULK,  /* writes `extent` bytes */
    SITE_MATRIX, /* a warp writes `rows` of `bytes` each, `extent` elements apart */
    SITE_BARRIER,
    SITE_BACK_EDGE,
    SITE_BRANCH, /* not known to go back */
    SITE_CALL,
};

/* A statement, before which code may go. */
struct site {
    const char *start;
    struct excerpt guard;        /* the predicate, if it has one */
    struct excerpt base, offset; /* of the address; the offset may be empty */
    struct excerpt extent;
    uint32_t line;
    uint32_t point;   /* its place among its function's sites and labels */
    uint32_t head;    /* of a back-edge: the earliest point that it may go to */
    uint32_t meeting; /* of a branch: the point of the last instruction at which threads meet */
    uint16_t bytes;
    uint8_t rows, element_bytes;
    uint8_t kind;
    bool negated;
    bool unsplittable; /* a new basic block here could change a result: see fusion.h */
    bool holds;        /* it is a hold point */
    bool nested;       /* it lies within the loop of a later back-edge */
    bool stands_in;    /* for the hold point that such a back-edge cannot have */
};

/* An innermost loop in which threads do not meet, and which steps a register towards a bound. */
struct counted_loop {
    struct excerpt text; /* from its label through its back-edge */
    uint32_t first_site, back_edge;
    struct excerpt counter, bound, step;
    struct excerpt type; /* of the comparison, as in .s32 */
    bool subtracts;      /* the step, rather than add it */
    bool descends;
    bool must_hit; /* it ends only when the counter equals the bound. Its step is a number. */
};

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_UNKNOWN,
    OBSTACLE_TENSOR_MAP,
    OBSTACLE_SURFACE,
    OBSTACLE_MULTIMEM,
    OBSTACLE_POINTER,
    OBSTACLE_EXTERNAL,
    OBSTACLE_LAUNCH,
    OBSTACLE_UNSPLITTABLE,
};

/* Why writes cannot be followed. */
struct cause {
    enum obstacle obstacle;
    struct excerpt what; /* the instruction or the callee */
    uint32_t line;
};

/* What a function is or does, as bits. */
enum trait {
    /* These pass to its callers. */
    TRAIT_OPAQUE = 1,
    TRAIT_SETS_REGISTERS = 2,

    /* These pass to its callees. */
    TRAIT_UNSPLITTABLE = 4,     /* all its sites are */
    TRAIT_WARP_SYNCHRONOUS = 8, /* it may count on lanes that have parted to meet again */
    TRAIT_PIPELINED = 16,       /* it keeps tensor-core operations in flight */

    /* It shares a kernel with a warp-synchronous function, so added code must not part lanes. */
    TRAIT_IN_STEP = 32,
};

/* A node of the call graph: a kernel, a device function, an alias or a table of functions. */
struct function {
    struct excerpt name;
    const char *brace;      /* that opens its body; NULL: it has none */
    struct excerpt maximum; /* the operand of its .maxnreg */
    uint32_t first_site, site_count;
    uint32_t kernel;         /* its place in the outline, or NONE */
    uint32_t calls, callers; /* the heads of two chains in the module's calls */
    struct cause cause;      /* its own */
    uint32_t culprit;        /* if it is opaque: the function whose cause that is */
    unsigned traits;
    bool defined;
};

struct call {
    uint32_t caller, callee;
    uint32_t next_of_caller, next_of_callee;
    uint32_t site; /* NONE: the caller is an alias or a table */
};

struct ptx_module {
    struct excerpt text;
    const char *header_end; /* after which we can declare variables */
    unsigned version;
    unsigned architecture; /* 90 for sm_90a */
    bool has_hooks;        /* it has been instrumented before */
    const char *refusal;   /* why no code can be added, as a clause; or NULL */

    LIST_OF(struct function) functions;
    LIST_OF(uint32_t) bodies; /* the functions that have one, in the text's order */
    LIST_OF(struct site) sites;
    LIST_OF(struct counted_loop) loops; /* in the text's order */
    LIST_OF(struct call) calls;

    LIST_OF(struct ptx_kernel) kernels;
    LIST_OF(const char *) variables;
    LIST_OF(char *) strings; /* owns those of the outline */
    struct ptx_outline outline;
};

static inline bool is_unsplittable(const struct function *function, const struct site *site)
{
    return site->unsplittable || function->traits & TRAIT_UNSPLITTABLE;
}

/* For a back-edge: its loop has a barrier, an operation of a whole warp, or a call. */
static inline bool has_meeting(const struct site *site)
{
    return site->meeting > site->head;
}

#endif
