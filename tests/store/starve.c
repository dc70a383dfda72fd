#include "tests/store/starve.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static _Atomic int64_t countdown;

void starve_at(uint64_t nth)
{
    countdown = (int64_t)nth;
}

bool starve_end(void)
{
    return atomic_exchange(&countdown, 0) <= 0;
}

#define WRAP(type, name, parameters, arguments) \
    type __real_##name parameters;              \
    type __wrap_##name parameters;              \
    type __wrap_##name parameters               \
    {                                           \
        if (--countdown != 0)                   \
            return __real_##name arguments;     \
        errno = ENOMEM;                         \
        return NULL;                            \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, (const char *text), (text))
