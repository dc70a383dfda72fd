/* Finding libconcordia.so.0 and attaching to it. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "interpose/preload/preload.h"

#define SONAME "libconcordia.so.0"

struct interpose_preload shared = {.is_stranger = is_stranger, .nccl_door = door_to_nccl};

static interpose_router *_Atomic router;

static THREAD_LOCAL bool attaching;

static void *pass_through(enum entry entry, void *target)
{
    (void)entry;
    return target;
}

/* Writes this library's folder to `folder`, past any link, wherever the program has moved to. */
static bool find_own_folder(char folder[static PATH_MAX])
{
    struct link_map *self = own_object();
    const char *slash = strrchr(self->l_name, '/');
    char path[PATH_MAX];
    if (dlinfo(self, RTLD_DI_ORIGIN, folder) != 0 ||
        snprintf(path, PATH_MAX, "%s/%s", folder, slash ? slash + 1 : self->l_name) >= PATH_MAX ||
        !realpath(path, folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

static void *open_runtime(void)
{
    /* The program's own copy comes first: it holds the executors that must be parked. */
    static atomic_bool loaded_by_us;
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (library) {
        /* It may also be the copy that a racing thread has just loaded. */
        if (!loaded_by_us)
            shared.program_has_runtime = true;
        return library;
    }
    loaded_by_us = true;

    static const char *const places[] = {"/" SONAME, "/../" SONAME}; /* installed; a build tree */
    char folder[PATH_MAX], path[PATH_MAX];
    if (find_own_folder(folder))
        for (size_t i = 0; i < sizeof places / sizeof places[0]; i++)
            if (snprintf(path, PATH_MAX, "%s%s", folder, places[i]) < PATH_MAX &&
                access(path, F_OK) == 0)
                return dlopen(path, RTLD_NOW);
    return dlopen(SONAME, RTLD_NOW);
}

/* The words are those of base/settings.c, which this library cannot link. */
static bool is_strict(void)
{
    const char *value = secure_getenv("CONCORDIA_STRICT");
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0);
}

static interpose_router *give_up(const char *cause, const char *detail)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    bool strict = is_strict();
    if (!atomic_flag_test_and_set(&said) || strict)
        dprintf(STDERR_FILENO, "concordia: cannot attach the runtime: %s%s; %s\n", cause, detail,
                strict ? "CONCORDIA_STRICT ends the program" : "CUDA calls are not hooked");
    if (strict)
        _exit(EXIT_FAILURE);
    return pass_through;
}

/* Threads that race here all do the work, which is repeatable, rather than wait for each other. */
__attribute__((cold, noinline)) static interpose_router *attach(void)
{
    struct link_map *library = open_runtime();
    if (!library)
        return give_up(dlerror(), "");
    __typeof__(concordia_interpose_attach) *attach_to =
        libc_dlsym()(library, "concordia_interpose_attach");
    interpose_router *route = attach_to ? attach_to(interpose_contract, &shared) : NULL;
    if (!route)
        return give_up(library->l_name, " is from another build than the preload library");
    return route;
}

/* False: this thread is attaching the runtime, further up its stack. */
static bool has_router(void)
{
    if (router || attaching)
        return router != NULL;
    int saved_errno = errno;
    attaching = true;
    router = attach();
    attaching = false;
    dlerror();
    errno = saved_errno;
    return true;
}

void *runtime_route(enum entry entry, void *target)
{
    return has_router() ? router(entry, target) : target;
}

void *runtime_route_nccl(enum nccl_entry entry, void *target)
{
    return has_router() && shared.route_nccl ? shared.route_nccl(entry, target) : target;
}

void runtime_show_loads(void)
{
    void (*look)(void) = shared.after_load;
    if (look)
        look();
}
