/* What a hook does around one driver call. Each row of the table makes a plan with one of these. */
#ifndef INTERPOSE_HOOKS_PLAN_H
#define INTERPOSE_HOOKS_PLAN_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

struct handle;

struct plan {
    bool parks;
    bool loads_code;
    bool cooperative;
    bool only_waits; /* it changes nothing, so need not hold up a commit or a pause */
    bool may_join;   /* if it succeeds, it may have left every stream idle */
    bool in_parts;   /* it may fail after it has queued some writes */
    CUstream stream; /* that it queues work in, or NULL */
    /* Handles are forgotten before the call: after it, another thread may be given the same one. */
    bool forgets_all;
    uint64_t forgets;   /* a key of interpose/hooks/seen.h, or 0 */
    uint64_t remembers; /* the same, added if the call succeeds */

    /* For a launch. A kernel's entry stands in for its key. */
    bool launches;
    bool device_may_update; /* the graph node that it makes */
    struct handle *kernel;  /* as kernel_for_launch returns it */
    uint64_t generation;    /* the seen_generation() before the call */
};

/* Settings of a function that are not a CUfunction_attribute. */
enum {
    SETTING_CACHE = -1,
    SETTING_BANK_SIZE = -2
};

struct plan passes(void);

/* These add to another plan. `stream` is as MEANT. */
struct plan queued_in(CUstream stream, struct plan plan);
struct plan in_parts(struct plan plan);
struct plan then_waits(struct plan plan); /* it returns only when some work has finished */
struct plan only_waits(struct plan plan); /* and does nothing else */

/* For a call that takes memory away. */
struct plan releases(struct plan plan);

/* These park at every call. */
struct plan waits(void);
struct plan loads_code(void);
struct plan resets(void); /* frees handles, or changes the terms of every launch */
struct plan destroys_graph(CUgraphExec exec);
struct plan configures(const void *function, int64_t setting, int64_t value);

/* These park until they have once succeeded with the same arguments in the current context. */
struct plan looks_up(const void *module, const char *name);
struct plan queries(const void *handle);
struct plan launches_graph(CUgraphExec exec);

/* So does this, which also tells interpose/program/trace.h of the kernel. `stream` is as MEANT. */
struct plan launches(CUfunction function, CUstream stream);

/* These end residence, if the launch is cooperative. */
struct plan cooperates(struct plan plan);
struct plan launches_with(CUfunction function, CUstream stream, const CUlaunchConfig *config);
struct plan sets_launch_attribute(CUlaunchAttributeID attribute,
                                  const CUlaunchAttributeValue *value);

/* The plan and the effect of cuLaunchCooperativeKernelMultiDevice. */
struct plan launches_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count);
void launched_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count);

/*
 * A hook calls these in order. It makes its plan after the first, and its effect before the third.
 * For a call that does not reach the driver, turnstile_leave takes the place of the last three.
 */
void plan_enter(void);
void plan_begin(const struct plan *plan);
void plan_end(const struct plan *plan, CUresult result);
void plan_leave(const struct plan *plan, CUresult result);

#endif
