/* Those of a program's JIT options that shape the code, kept so that it can be compiled again. */
#ifndef INTERPOSE_CODE_OPTIONS_H
#define INTERPOSE_CODE_OPTIONS_H

#include <cuda.h>

#define JIT_OPTIONS_MAX 64

/* As the driver is given them. */
struct jit_arguments {
    unsigned count;
    const CUjit_option *names;
    void *const *values;
};

/* Holds no pointer. Zeroed, it is empty. */
struct jit_options {
    unsigned count;
    CUjit_option names[JIT_OPTIONS_MAX];
    void *values[JIT_OPTIONS_MAX];
};

/* A later value replaces an earlier one. Fails for an option that cannot be given again. */
int jit_options_add(struct jit_options *options, struct jit_arguments given);

/* The option's value, or `otherwise`. */
unsigned jit_options_get(const struct jit_options *options, CUjit_option name, unsigned otherwise);

/* Fails unless the library can be loaded again without these options. */
int library_options_check(const CUlibraryOption *names, unsigned count);

#endif
