/* The table of entry points as data, and a way to call any of them. */
#ifndef TESTS_PRELOAD_ROWS_H
#define TESTS_PRELOAD_ROWS_H

#include <stdbool.h>
#include <stdint.h>

#include "interpose/table/contract.h"

static const struct row {
    const char *name, *symbol;
    int version;
    bool per_thread;
    const char *parameters, *arguments;
} rows[ENTRY_COUNT] = {
#define ROW(name, suffix, version, stream, plan, effect, parameters, arguments) \
    {"cu" #name, "cu" #name #suffix #stream, version, sizeof #stream > 1, #parameters, #arguments},
#include "interpose/table/entry_points.def"
};

/* The rows before this one are cuGetProcAddress, which has no hook. */
#define FIRST_HOOK ENTRY_Init

/* Every argument is `a`; there are enough of them for a 64-byte handle on the stack. */
__attribute__((no_sanitize("undefined"))) static inline CUresult call_with(void *function, void *a)
{
    typedef void *z;
    CUresult (*any)(z, z, z, z, z, z, z, z, z, z, z, z, z, z) = function;
    return any(a, a, a, a, a, a, a, a, a, a, a, a, a, a);
}

/* Every argument points to zeros. */
static inline CUresult call_any(void *function)
{
    static uint64_t zeros[32];
    return call_with(function, zeros);
}

#endif
