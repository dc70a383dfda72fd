/* Seeded random kernels, with every kind of write that softgpu runs, under every kind of control.
 */
#ifndef TESTS_PTX_GENERATOR_H
#define TESTS_PTX_GENERATOR_H

#include <stdint.h>

#define GENERATED_BLOCKS 2
#define GENERATED_THREADS 32

/* A module whose kernel is named k, for the caller to free. Its threads never race. */
char *generate_module(uint64_t seed);

#endif
