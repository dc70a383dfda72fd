/* What the loaded objects import, and redirecting it. */
#ifndef INTERPOSE_LOADER_IMPORTS_H
#define INTERPOSE_LOADER_IMPORTS_H

#include <stdbool.h>

/* Visits each undefined symbol of each object, until `visit` returns true. The program is "". */
void imports_visit_names(bool (*visit)(const char *object, const char *symbol));

/* A word in which the loader puts the address of another object's symbol. */
struct import {
    const char *symbol;
    void *_Atomic *slot;
    bool is_lazy;      /* it will be bound at the first call */
    bool is_protected; /* its page was made read-only after relocation */
};

/* These two are only for the `act` of objects_when_relocated. */
void imports_visit_slots(const char *prefix, void (*visit)(const struct import *import));
bool import_redirect(const struct import *import, void *function);

#endif
