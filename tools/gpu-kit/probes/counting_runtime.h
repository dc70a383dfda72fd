/*
 * A library that takes libconcordia.so.0's place behind the real preload library, and only counts
 * the calls that reach it. The preload library prefers a runtime that is already loaded.
 */
#ifndef PROBES_COUNTING_RUNTIME_H
#define PROBES_COUNTING_RUNTIME_H

#include <stdint.h>

/* Calls so far to the entry points whose names, less "cu", start with `prefix`. */
uint64_t counted_calls(const char *prefix);

#endif
