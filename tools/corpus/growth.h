/* What instrumenting costs kernels in registers and spills. */
#ifndef TOOLS_CORPUS_GROWTH_H
#define TOOLS_CORPUS_GROWTH_H

#include "interpose/ptx/ptx.h"
#include "tools/corpus/ptxas.h"

struct growth {
    uint64_t kernels, fewer_warps, spilling_more, spilled_bytes;
    int64_t registers, most_registers;
};

/* Adds one module's traceable kernels: as they are, and under the loader's register limits. */
int growth_weigh(const struct ptxas_job *job, unsigned architecture, const char *text,
                 const struct ptx_module *module, const struct assembly *instrumented,
                 struct growth *unlimited, struct growth *limited);

void growth_print(const char *label, const struct growth *growth);

#endif
