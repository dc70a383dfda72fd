/* What replay must know of code: whether it is the same as in another run, and what it reads. */
#ifndef INTERPOSE_CODE_IDENTITY_H
#define INTERPOSE_CODE_IDENTITY_H

#include "interpose/code/code.h"
#include "interpose/code/source.h"

/* Digests the parts of the image that these GPUs could run, and the options that shape them. */
void code_identify(struct code *code, const struct image *image, const struct gpus *gpus,
                   struct jit_arguments given);

/* For each part that may run, unpacked: PTX or a cubin. */
void code_look_for_doubts(struct code *code, const char *bytes, size_t length);

/* For PTX that is known to run. Without it, every byte of an argument counts. */
void code_find_structs(struct code *code, const struct source *source);

#endif
