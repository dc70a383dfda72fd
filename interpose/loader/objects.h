/*
 * The loaded objects, read from memory. dlsym and dladdr would wait for a thread that runs a
 * constructor, which may be waiting for us in a hook; only objects_when_relocated does that.
 */
#ifndef INTERPOSE_LOADER_OBJECTS_H
#define INTERPOSE_LOADER_OBJECTS_H

#include <link.h>
#include <stdbool.h>

/* As dl_iterate_phdr, but safe beside a fork. */
int objects_walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument);

/* A function of the object that holds `code`, or NULL. */
void *object_function(const void *code, const char *symbol);

/* How many define the function. `function` is one of the definitions, or NULL. */
unsigned objects_defining(const char *symbol, void **function);

/* Whether a library with this soname defines such a function, plain or indirect. */
bool object_defines(const char *soname, const char *symbol);

/*
 * If more has been loaded than `loads` says, these run `act` and update it, while no object can
 * come or go and no other `act` runs. The second first waits for other threads' loads to end.
 */
void objects_when_listed(unsigned long long *loads, void (*act)(void));
void objects_when_relocated(unsigned long long *loads, void (*act)(void));

#endif
