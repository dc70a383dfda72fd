/* The doors of every entry point, and the targets that they are bound to. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#include "interpose/preload/preload.h"

#define EXPORTED_DOOR SPARE_DOORS

static void *_Atomic targets[ENTRY_COUNT][SPARE_DOORS + 1];

/*
 * Binds each exported door to what the linker would have chosen without us: all at once, so that
 * later calls need not enter the loader.
 */
static void bind_exported_doors(void)
{
    int saved_errno = errno;
    /* A plug-in's driver is not in the global scope. Left open, so that the targets stay valid. */
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        void *unbound = NULL, *target = libc_dlsym()(RTLD_NEXT, entry_points[entry].symbol);
        if (!target && driver)
            target = libc_dlsym()(driver, entry_points[entry].symbol);
        atomic_compare_exchange_strong(&targets[entry][EXPORTED_DOOR], &unbound, target);
    }
    dlerror();
    errno = saved_errno;
}

/* NULL if the door is exported and no driver has the symbol. */
static void *target_of(enum entry entry, unsigned door)
{
    if (!targets[entry][door])
        bind_exported_doors();
    return targets[entry][door];
}

#define DOOR(declarator, id, door, call)               \
    declarator                                         \
    {                                                  \
        void *target = target_of(ENTRY_##id, door);    \
        return target ? (call) : CUDA_ERROR_NOT_FOUND; \
    }

/*
 * The exported door has a hidden version, the first in preload.map. The loader binds a program's
 * unversioned references to such a symbol, but dlsym ignores it: so no program is led to believe in
 * a driver, or in a newer one, by finding our export.
 */
#define DOORS(id, parameters, call)                                  \
    __attribute__((visibility("default"))) type_##id exported_##id;  \
    __asm__(".symver exported_" #id ", cu" #id "@CONCORDIA_DRIVER"); \
    DOOR(CUresult exported_##id parameters, id, EXPORTED_DOOR, call) \
    DOOR(static CUresult door_0_##id parameters, id, 0, call)        \
    DOOR(static CUresult door_1_##id parameters, id, 1, call)        \
    DOOR(static CUresult door_2_##id parameters, id, 2, call)

#define UNPACK(...) __VA_ARGS__
#define ROUTED(id) ((type_##id *)runtime_route(ENTRY_##id, target))

#define RESOLVER(name, suffix, version, stream, plan, effect, parameters, arguments) \
    DOORS(name##suffix, parameters, resolve##suffix(target, UNPACK arguments))
#define ROW(name, suffix, version, stream, plan, effect, parameters, arguments) \
    DOORS(name##suffix##stream, parameters, ROUTED(name##suffix##stream)(UNPACK arguments))
#include "interpose/entry_points.def"

const struct entry_point entry_points[ENTRY_COUNT] = {
#define ROW(name, suffix, version, stream, ...)                     \
    {"cu" #name,                                                    \
     "cu" #name #suffix #stream,                                    \
     version,                                                       \
     sizeof #stream > 1,                                            \
     {door_0_##name##suffix##stream, door_1_##name##suffix##stream, \
      door_2_##name##suffix##stream}},
#include "interpose/entry_points.def"
};

void *door_to(enum entry entry, void *target)
{
    void *const *doors = entry_points[entry].doors;
    for (unsigned door = 0; target && door < SPARE_DOORS; door++) {
        void *bound = NULL;
        /* Doors are bound in order, so one that is `target` is met before any that is free. */
        if (target == doors[door] ||
            atomic_compare_exchange_strong(&targets[entry][door], &bound, target) ||
            bound == target)
            return doors[door];
    }
    return target;
}
