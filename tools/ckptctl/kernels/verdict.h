/* What the loader would make of each kernel of a module, on a given GPU. */
#ifndef CKPTCTL_KERNELS_VERDICT_H
#define CKPTCTL_KERNELS_VERDICT_H

#include "base/error.h"
#include "interpose/image/cubin.h"
#include "interpose/image/scan.h"
#include "interpose/ptx/ptx.h"

enum verdict {
    VERDICT_TRACEABLE,
    VERDICT_OPAQUE,
    VERDICT_ABSENT, /* its module has no code for this GPU */
    VERDICT_COUNT
};

struct kernel_verdict {
    const char *name;
    enum verdict verdict;
    const char *reason;        /* NULL if it is traceable */
    const char *forced_reason; /* why CONCORDIA_TRACE=force would not help; NULL if it would */
};

struct module_verdict {
    const struct image_part *runs; /* or NULL */
    struct kernel_verdict *kernels;
    size_t kernel_count;
    char error[ERROR_MESSAGE_MAX]; /* what could not be read, or empty */

    /* What the kernels point into. */
    char reason[ERROR_MESSAGE_MAX];
    struct cubin cubin;
    char *text;
    struct ptx_module *ptx;
};

/* Bad code is no failure: it leaves an `error`. Free the verdict whatever the outcome. */
int module_judge(const struct found_module *module, unsigned capability,
                 struct module_verdict *verdict);
void module_verdict_free(struct module_verdict *verdict);

struct part_text {
    char text[32];
};

/* For a printf argument, as in "sm_90a cubin". */
struct part_text part_text(const struct image_part *part);

#endif
