/* dlopen and dlclose, which go on unchanged once we have seen what would hide a plug-in's calls. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "interpose/preload/preload.h"

/* The driver's own business is not the program's. */
static bool concerns_the_driver(const char *path, const void *caller)
{
    int saved_errno = errno;
    bool does = strncmp(basename(path), "libcuda.so", strlen("libcuda.so")) == 0 ||
                object_at(caller) == object_at(find_in_loaded(DRIVER_SONAME, "cuInit"));
    errno = saved_errno;
    return does;
}

struct verdict dlopen_judge(const char *path, int flags, const void *caller)
{
    static void *_Atomic next;
    if (!next)
        next = libc_dlsym()(RTLD_NEXT, "dlopen");
    runtime_show_loads();
    /* Such a library finds libc's dlsym and the driver's functions ahead of ours. */
    if (path && (flags & (RTLD_DEEPBIND | RTLD_NOLOAD)) == RTLD_DEEPBIND &&
        !concerns_the_driver(path, caller))
        note_unwatched("RTLD_DEEPBIND hides the driver calls of", basename(path));
    return (struct verdict){.pass_to = next};
}

/* The runtime reads what each object imports, and must not miss one that comes and goes. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    if (shared.before_unload)
        shared.before_unload();
    return next_dlclose(handle);
}
