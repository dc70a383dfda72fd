/* Finding functions in the loaded objects without dlsym, and redirecting their imports. */
#ifndef INTERPOSE_LOADER_OBJECTS_H
#define INTERPOSE_LOADER_OBJECTS_H

#include <stdbool.h>

/* A function of the object that holds `code`, or NULL. Does not wait for a load to end. */
void *object_function(const void *code, const char *symbol);

/*
 * If more has been loaded than `loads` says, updates it and runs `act`, at a moment when every
 * object is relocated and none can come or go. Waits for other threads' loads to end.
 */
void objects_when_changed(_Atomic unsigned long long *loads, void (*act)(void));

/* ---- Only for `act` ---- */

/* How many define the function. `function` is one of the definitions, or NULL. */
unsigned objects_defining(const char *symbol, void **function);

/* A word in which the loader puts the address of another object's symbol. */
struct import {
    const char *symbol;
    void *_Atomic *slot;
    bool is_lazy;      /* it will be bound at the first call */
    bool is_protected; /* its page was made read-only after relocation */
};

void objects_visit_imports(const char *prefix, void (*visit)(const struct import *import));
bool import_redirect(const struct import *import, void *function);

#endif
