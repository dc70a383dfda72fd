/* Putting instrumented code in the place of what the program loaded, before it has the handle. */
#ifndef INTERPOSE_CODE_REPLACE_H
#define INTERPOSE_CODE_REPLACE_H

#include "interpose/code/code.h"
#include "interpose/code/source.h"

/*
 * Swaps the code's handle, unloads the original, and records the kernels and variables. After a
 * failure the original stays, and the message says why.
 */
int code_replace(struct code *code, const struct source *source, const struct gpus *gpus);

#endif
