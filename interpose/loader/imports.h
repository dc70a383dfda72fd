/*
 * The dynamic symbols of the loaded objects, read from memory. dlsym and dladdr would wait for a
 * thread that runs a constructor, which may be waiting for us in a hook; these functions do not.
 */
#ifndef INTERPOSE_LOADER_IMPORTS_H
#define INTERPOSE_LOADER_IMPORTS_H

#include <stdbool.h>

/* How many objects have ever been loaded. */
unsigned long long imports_count_loads(void);

/* Visits each undefined symbol of each object, until `visit` returns true. The program is "". */
void imports_visit(bool (*visit)(const char *object, const char *symbol));

/* Whether a loaded library with this soname defines such a function. `visit` may ask. */
bool imports_defined_by(const char *soname, const char *symbol);

#endif
