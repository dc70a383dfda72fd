/*
 * For the table: what follows a load that has succeeded. These may put instrumented code in its
 * place, and then change the handle that the program is about to receive.
 */
#ifndef INTERPOSE_CODE_LOADS_H
#define INTERPOSE_CODE_LOADS_H

#include "interpose/code/options.h"

/* The program's arguments. Of `image` and `path`, one is NULL. */
struct load {
    const void *image;
    const char *path;
    struct jit_arguments jit;
    const CUlibraryOption *options;
    unsigned option_count;
};

void module_loaded(CUmodule *module, const struct load *load);
void library_loaded(CUlibrary *library, const struct load *load);

#endif
