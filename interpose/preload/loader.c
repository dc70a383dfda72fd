/* Questions to the dynamic loader, asked past our own dlsym. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>

#include "interpose/preload/preload.h"

/* Every glibc has dlsym at the first version of the architecture. */
#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#else
#error "the preload library supports x86-64 and AArch64"
#endif

static dlsym_function *_Atomic libc, *_Atomic next;

dlsym_function *libc_dlsym(void)
{
    if (!libc)
        libc = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    return libc;
}

dlsym_function *next_dlsym(void)
{
    if (!next)
        next = libc_dlsym()(RTLD_NEXT, "dlsym");
    return next;
}

struct link_map *object_at(const void *address)
{
    Dl_info info;
    void *object = NULL;
    return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

struct link_map *own_object(void)
{
    return object_at(&shared);
}

int next_dlclose(void *library)
{
    static __typeof__(dlclose) *_Atomic function;
    if (!function)
        function = libc_dlsym()(RTLD_NEXT, "dlclose");
    return function(library);
}

void *find_in_loaded(const char *path, const char *symbol)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *found = libc_dlsym()(library, symbol);
    next_dlclose(library);
    return found;
}

bool driver_has_function(const char *symbol)
{
    int saved_errno = errno;
    void *found = find_in_loaded(DRIVER_SONAME, symbol), *entry = NULL;
    errno = saved_errno;
    Dl_info info;
    if (!found || !dladdr1(found, &info, &entry, RTLD_DL_SYMENT))
        return false;
    /* What an indirect function chose may have no symbol. */
    return !entry || ELF64_ST_TYPE(((const Elf64_Sym *)entry)->st_info) != STT_OBJECT;
}
