/* The way to the functions that the hooks stand in front of. */
#ifndef LLAMA_ADAPTER_LIBRARY_H
#define LLAMA_ADAPTER_LIBRARY_H

#include "types.h"

#define HOOK __attribute__((visibility("default")))

#define FUNCTION(result, name, ...) \
    result name(__VA_ARGS__);       \
    extern void *_Atomic found_##name;
#include "functions.def"
#undef FUNCTION

/* REAL(llama_decode)(context, batch) calls llama.cpp's own. */
#define REAL(name) ((__typeof__(name) *)library_find(#name, &found_##name))

/* The next definition of a function, or NULL. It is kept in `found`. */
void *library_find(const char *name, void *_Atomic *found);

/* Whether this process has a llama.cpp that matches types.h. If not, it says why. */
bool library_check(void);

/* The file of libllama, or NULL. */
const char *library_path(void);

#endif
