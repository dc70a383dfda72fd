/* Putting the PTX of real libraries through the instrumenter. See docs/instrumentation.md. */
#ifndef TOOLS_CORPUS_CORPUS_H
#define TOOLS_CORPUS_CORPUS_H

#include "interpose/image/scan.h"

struct sample_options {
    uint64_t modules, seed, largest_bytes;
    const char *ptxas;
    bool weigh_registers;
};

/* Each prints a report on one library, and fails if the library falls short. */
int census_take(const char *library);
int sample_assemble(const char *library, const struct sample_options *options);

#endif
