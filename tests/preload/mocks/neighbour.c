/* Another preload library, called NAME. With HOOKS_DLSYM it interposes dlsym, as HAMi does. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "tests/preload/mocks/mocks.h"

/* Only the tests' own programs define it. */
#pragma weak trail_add
#define trail_add(who, symbol) (trail_add ? trail_add(who, symbol) : (void)0)

pid_t getppid(void)
{
    trail_add(NAME, "getppid");
    pid_t (*next)(void) = dlsym(RTLD_NEXT, "getppid");
    return next();
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    trail_add(NAME, "cuMemFree_v2");
    type_MemFree_v2 *next = dlsym(RTLD_NEXT, "cuMemFree_v2");
    return next(dptr);
}

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus)
{
    type_GetProcAddress_v2 *next = dlsym(RTLD_NEXT, "cuGetProcAddress_v2");
    return next(symbol, pfn, cudaVersion, flags, symbolStatus);
}

#ifdef HOOKS_DLSYM
static type_MemFreeHost *found_free_host;

static CUresult free_host(void *address)
{
    trail_add(NAME, "cuMemFreeHost");
    return found_free_host(address);
}

void *dlsym(void *restrict handle, const char *restrict name)
{
    __typeof__(dlsym) *next = mock_next_dlsym();
    /* Built with optimisation, this is a jump. */
    if (name[0] != 'c' || name[1] != 'u' || strcmp(name, "cuMemFreeHost") != 0)
        return next(handle, name);
    found_free_host = next(handle, name);
    return found_free_host ? free_host : NULL;
}
#endif
