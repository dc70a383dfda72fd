/* The report of ckptctl kernels, written module by module so that its size costs no memory. */
#ifndef CKPTCTL_KERNELS_REPORT_H
#define CKPTCTL_KERNELS_REPORT_H

#include "tools/ckptctl/kernels/tally.h"
#include "tools/ckptctl/kernels/verdict.h"

struct kernels_report {
    const char *path;
    unsigned capability;
    bool as_json, summary_only, capability_given;

    uint64_t modules, unreadable, kernels[VERDICT_COUNT], traceable_if_forced;
    struct tally reasons; /* of the opaque kernels */
};

int kernels_report_module(struct kernels_report *report, const struct found_module *module,
                          const struct module_verdict *verdict);
int kernels_report_end(const struct kernels_report *report);

#endif
