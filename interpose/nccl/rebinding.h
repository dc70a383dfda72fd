/*
 * Leads linked calls to the wrappers. The preload library exports none of NCCL's names, for a weak
 * reference would then find a function that is not there. So we let the loader bind each import,
 * and then point those that it bound to NCCL at a door.
 */
#ifndef INTERPOSE_NCCL_REBINDING_H
#define INTERPOSE_NCCL_REBINDING_H

#include "interpose/table/contract.h"

/* Rebinds what is loaded, and from now on looks for more at each dlopen and dlsym. */
void rebinding_start(struct interpose_preload *preload);

#endif
