/* What a hook does around one driver call. Each row of the table makes a plan with one of these. */
#ifndef INTERPOSE_PLAN_H
#define INTERPOSE_PLAN_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

struct plan {
    bool parks;
    bool loads_code;
    bool cooperative;
    bool only_waits; /* it changes nothing, so need not hold up a commit or a pause */
    bool may_join;   /* if it succeeds, it may have left every stream idle */
    CUstream stream; /* that it queues work in, or NULL */
    /* Handles are forgotten before the call: after it, another thread may be given the same one. */
    bool forgets_all;
    uint64_t forgets;   /* a key of interpose/seen.h, or 0 */
    uint64_t remembers; /* the same, added if the call succeeds */
};

/* Settings of a function that are not a CUfunction_attribute. */
enum {
    SETTING_CACHE = -1,
    SETTING_BANK_SIZE = -2
};

struct plan passes(void);

/* These add to another plan. `stream` is as MEANT. */
struct plan queued_in(CUstream stream, struct plan plan);
struct plan then_waits(struct plan plan); /* it returns only when some work has finished */
struct plan only_waits(struct plan plan); /* and does nothing else */

/* These park at every call. */
struct plan waits(void);
struct plan loads_code(void);
struct plan resets(void); /* frees handles, or changes the terms of every launch */
struct plan destroys_graph(CUgraphExec exec);
struct plan configures(const void *function, int64_t setting, int64_t value);

/* These park until they have once succeeded with the same arguments in the current context. */
struct plan looks_up(const void *module, const char *name);
struct plan queries(const void *handle);
struct plan launches(CUfunction function);
struct plan launches_graph(CUgraphExec exec);

/* These end residence, if the launch is cooperative. */
struct plan cooperates(void);
struct plan launches_with(CUfunction function, const CUlaunchConfig *config);
struct plan sets_launch_attribute(CUlaunchAttributeID attribute,
                                  const CUlaunchAttributeValue *value);

/* A hook calls these in order. It makes its plan after the first, and its effect before the last.
 */
void plan_enter(void);
void plan_begin(const struct plan *plan);
void plan_end(const struct plan *plan, CUresult result);

#endif
