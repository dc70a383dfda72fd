/* The variables of code that is left as it is, which automatic mode must log all the same. */
#ifndef INTERPOSE_CODE_VARIABLES_H
#define INTERPOSE_CODE_VARIABLES_H

#include "interpose/code/code.h"
#include "interpose/code/gpus.h"
#include "interpose/image/image.h"

/* Records in `code` the names that the parts which the GPUs run define. */
int variables_find(struct code *code, const struct image *image, const struct gpus *gpus);

#endif
