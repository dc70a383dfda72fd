#include "base/symbols.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>

#include "base/util.h"

static void *(*libc_dlsym)(void *, const char *);

static void find_libc_dlsym(void)
{
    /* glibc 2.34 moved dlsym out of libdl; the older versions are x86-64's and AArch64's. */
    static const char *const places[][2] = {
        {LIBC_SO, "GLIBC_2.34"}, {LIBDL_SO, "GLIBC_2.2.5"}, {LIBDL_SO, "GLIBC_2.17"}};
    for (size_t i = 0; i < COUNT_OF(places) && !libc_dlsym; i++) {
        void *library = dlopen(places[i][0], RTLD_LAZY | RTLD_NOLOAD);
        if (library)
            libc_dlsym = dlvsym(library, "dlsym", places[i][1]);
    }
    if (!libc_dlsym)
        libc_dlsym = dlsym;
}

void *symbol_find(void *library, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_libc_dlsym);
    return libc_dlsym(library, name);
}
