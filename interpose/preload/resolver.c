/* cuGetProcAddress: the driver answers, and we hook its answer only if we know that ABI. */
#include <string.h>

#include "interpose/preload/preload.h"

struct question {
    type_GetProcAddress *driver; /* this or the next is NULL */
    type_GetProcAddress_v2 *driver_v2;
    const char *name;
    int version;
    cuuint64_t flags;
};

static cuuint64_t flags_of(const struct entry_point *row)
{
    return row->per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                           : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
}

static void *ask_for(const struct question *question, const struct entry_point *row)
{
    void *function = NULL;
    CUdriverProcAddressQueryResult status;
    CUresult result =
        question->driver
            ? question->driver(question->name, &function, row->version, flags_of(row))
            : question->driver_v2(question->name, &function, row->version, flags_of(row), &status);
    return result == CUDA_SUCCESS ? function : NULL;
}

/*
 * Callers may ask with any version from the ABI's own up, and some later version may bring an ABI
 * that we have never heard of. Unless the question is the row's own, the driver decides: the answer
 * has the row's ABI if it is the same function.
 */
static bool answers_with(const struct question *question, const struct entry_point *row,
                         void *function)
{
    cuuint64_t flags = question->flags ? question->flags : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    if (question->version < row->version || (row->per_thread && !(flags & flags_of(row))))
        return false;
    return (question->version == row->version && flags == flags_of(row)) ||
           ask_for(question, row) == function;
}

static void *substitute(const struct question *question, void *function)
{
    const char *name = question->name;
    size_t length = strlen(name);
    bool is_hooked = false;
    for (enum entry entry = ENTRY_COUNT;
         (entry = entry_before(entry, name, length)) < ENTRY_COUNT;) {
        if (answers_with(question, &entry_points[entry], function))
            return door_to(entry, function);
        is_hooked = true;
    }
    return !is_hooked && is_harmless(name, length)
               ? function
               : door_to_stranger(name, question->version, function);
}

static CUresult conclude(const struct question *question, CUresult result, void **function)
{
    if (result == CUDA_SUCCESS && question->name && function && *function)
        *function = substitute(question, *function);
    return result;
}

/* The driver's resolver, on its way from a door to one of the next two functions. */
static THREAD_LOCAL void *driver;

static CUresult resolve(const char *name, void **function, int version, cuuint64_t flags)
{
    struct question question = {.driver = driver, .name = name, .version = version, .flags = flags};
    return conclude(&question, question.driver(name, function, version, flags), function);
}

static CUresult resolve_v2(const char *name, void **function, int version, cuuint64_t flags,
                           CUdriverProcAddressQueryResult *status)
{
    struct question question = {
        .driver_v2 = driver, .name = name, .version = version, .flags = flags};
    CUresult result = question.driver_v2(name, function, version, flags, status);
    return conclude(&question, result, function);
}

void *resolver_route(enum entry entry, void *target)
{
    driver = target;
    return entry == ENTRY_GetProcAddress ? (void *)resolve : (void *)resolve_v2;
}
