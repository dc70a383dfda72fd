/*
 * A library to preload ahead of ours, where it sees what the program is given. At exit it prints a
 * line for each lookup: "lookup NAME VERSION FLAGS", with version -1 for dlsym, and "found" or
 * "missing". Among the mocks it calls what was found, and adds where that led:
 *   the symbol that the driver's function stands for;
 *   the symbol whose hook was passed, or "-";
 *   "stranger" if one was noticed, or "-".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "tests/preload/mocks/mocks.h"
#include "tests/preload/rows.h"

#define BY_DLSYM (-1)

static struct lookup {
    char name[96];
    int version;
    cuuint64_t flags;
    void *answer;
} lookups[8192];
static size_t count;

static const char *hook, *reached;
static type_GetProcAddress *resolver;
static type_GetProcAddress_v2 *resolver_v2;
static type_GetProcAddress resolve;
static type_GetProcAddress_v2 resolve_v2;

void trail_add(const char *who, const char *symbol)
{
    *(strcmp(who, "hook") == 0 ? &hook : &reached) = symbol;
}

static bool is_resolver(const char *name)
{
    return strcmp(name, "cuGetProcAddress") == 0 || strcmp(name, "cuGetProcAddress_v2") == 0;
}

static void *record(const char *name, int version, cuuint64_t flags, void *answer)
{
    /* NVIDIA's runtime closes a driver that has failed it. */
    if (count == 0)
        dlopen(DRIVER_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    if (count == COUNT_OF(lookups))
        abort();
    lookups[count] = (struct lookup){.version = version, .flags = flags, .answer = answer};
    snprintf(lookups[count++].name, sizeof lookups[0].name, "%s", name[0] ? name : "\"\"");
    if (!answer || !is_resolver(name))
        return answer;
    if (strchr(name, '_') || version >= 12000) {
        resolver_v2 = answer;
        return resolve_v2;
    }
    resolver = answer;
    return resolve;
}

static CUresult resolve(const char *name, void **function, int version, cuuint64_t flags)
{
    CUresult result = resolver(name, function, version, flags);
    *function = record(name, version, flags, result == CUDA_SUCCESS ? *function : NULL);
    return result;
}

static CUresult resolve_v2(const char *name, void **function, int version, cuuint64_t flags,
                           CUdriverProcAddressQueryResult *status)
{
    CUresult result = resolver_v2(name, function, version, flags, status);
    *function = record(name, version, flags, result == CUDA_SUCCESS ? *function : NULL);
    return result;
}

void *dlsym(void *restrict handle, const char *restrict name)
{
    /* Built with optimisation, this is a jump. */
    if (name[0] != 'c' || name[1] != 'u' || name[2] < 'A' || name[2] > 'Z')
        return mock_next_dlsym()(handle, name);
    return record(name, BY_DLSYM, 0, mock_next_dlsym()(handle, name));
}

__attribute__((destructor)) static void testify(void)
{
    struct interpose_preload **preload = mock_next_dlsym()(RTLD_DEFAULT, "mock_preload");
    for (const struct lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        printf("lookup %s %d %d %s", lookup->name, lookup->version, (int)lookup->flags,
               lookup->answer ? "found" : "missing");
        if (preload && lookup->answer && !is_resolver(lookup->name)) {
            hook = reached = "-";
            (*preload)->stranger_called = NULL;
            call_any(lookup->answer);
            printf(" %s %s %s", reached, hook, (*preload)->stranger_called ? "stranger" : "-");
        }
        putchar('\n');
    }
}
