/* Running ptxas on a module, and reading what it made. */
#ifndef TOOLS_CORPUS_PTXAS_H
#define TOOLS_CORPUS_PTXAS_H

#include <stdbool.h>

#include "interpose/image/cubin.h"

struct ptxas_job {
    const char *program, *target;
    bool relocatable;
};

struct assembly {
    struct cubin cubin;
    char *log;
};

/* CONCORDIA_INVALID, with ptxas's first error: it refused. Free the assembly whatever happens. */
int ptxas_run(const struct ptxas_job *job, const char *text, struct assembly *assembly);
void assembly_free(struct assembly *assembly);

struct kernel_cost {
    unsigned registers, spilled_bytes;
};

int assembly_cost(const struct assembly *assembly, const char *kernel, struct kernel_cost *cost);

#endif
