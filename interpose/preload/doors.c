/* The targets that the doors are bound to. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "interpose/preload/preload.h"

#define EXPORTED_DOOR SPARE_DOORS
#define DOORS_PER_ROW (SPARE_DOORS + 1)
#define ROW_DOORS ((size_t)ENTRY_COUNT * DOORS_PER_ROW)
#define FIRST_NCCL_DOOR (ROW_DOORS + STRANGER_DOORS)
#define PHRASE_BYTES 152

static void *_Atomic targets[ENTRY_COUNT][DOORS_PER_ROW];
static void *_Atomic nccl_targets[NCCL_ENTRY_COUNT][SPARE_DOORS];

static struct stranger {
    void *_Atomic target; /* set once the phrase is complete */
    char phrase[PHRASE_BYTES];
} strangers[STRANGER_DOORS];
static atomic_size_t strangers_met;

static size_t door_at(uintptr_t address)
{
    return (address - (uintptr_t)doors) / DOOR_BYTES;
}

static void note_stranger(const char *phrase)
{
    const char *none = NULL;
    if (!shared.stranger_called)
        atomic_compare_exchange_strong(&shared.stranger_called, &none, phrase);
}

void note_unwatched(const char *why, const char *name)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static char phrase[PHRASE_BYTES];
    /* The thread that took the phrase may not have finished, and we cannot wait for it. */
    if (atomic_flag_test_and_set(&taken)) {
        note_stranger("some of the program's driver calls cannot be seen");
        return;
    }
    snprintf(phrase, sizeof phrase, "%s %.64s", why, name);
    note_stranger(phrase);
}

static void *leave_unwatched(const char *name, void *target)
{
    note_unwatched("the program holds more of the driver's functions than can be watched, such as",
                   name);
    return target;
}

/* NULL if all of a row's spare doors, which start at number `first`, lead elsewhere. */
static void *bind_spare_door(size_t first, void *_Atomic *row, void *target)
{
    for (size_t spare = 0; spare < SPARE_DOORS; spare++) {
        void *bound = NULL, *door = doors[first + spare];
        /* Doors are bound in order, so one that is `target` is met before any that is free. */
        if (target == door || atomic_compare_exchange_strong(&row[spare], &bound, target) ||
            bound == target)
            return door;
    }
    return NULL;
}

void *door_to(enum entry entry, void *target)
{
    if (!target)
        return NULL;
    void *door = bind_spare_door((size_t)entry * DOORS_PER_ROW, targets[entry], target);
    return door ? door : leave_unwatched(entry_points[entry].symbol, target);
}

void *door_to_nccl(enum nccl_entry entry, void *target)
{
    if (!target)
        return NULL;
    void *door =
        bind_spare_door(FIRST_NCCL_DOOR + (size_t)entry * SPARE_DOORS, nccl_targets[entry], target);
    if (!door)
        shared.nccl_lacks_doors = true;
    return door ? door : target;
}

void *door_to_stranger(const char *name, int version, void *target)
{
    if (!target || door_at((uintptr_t)target) < ROW_DOORS + STRANGER_DOORS)
        return target;
    for (size_t i = 0; i < strangers_met && i < STRANGER_DOORS; i++)
        if (strangers[i].target == target)
            return doors[ROW_DOORS + i];

    size_t i = strangers_met++;
    if (i >= STRANGER_DOORS)
        return leave_unwatched(name, target);
    char abi[32] = "";
    if (version)
        snprintf(abi, sizeof abi, " of CUDA %d.%d", version / 1000, version % 1000 / 10);
    snprintf(strangers[i].phrase, PHRASE_BYTES, "the program called %.64s%s, which is not hooked",
             name, abi);
    strangers[i].target = target;
    return doors[ROW_DOORS + i];
}

/*
 * Binds each exported door to what the linker would have chosen without us: all at once, so that
 * later calls need not enter the loader.
 */
__attribute__((cold, noinline)) static void bind_exported_doors(void)
{
    int saved_errno = errno;
    /* A plug-in's driver is not in the global scope. Left open, so that the targets stay valid. */
    void *driver = dlopen(DRIVER_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        void *unbound = NULL, *target = libc_dlsym()(RTLD_NEXT, entry_points[entry].symbol);
        if (!target && driver)
            target = libc_dlsym()(driver, entry_points[entry].symbol);
        atomic_compare_exchange_strong(&targets[entry][EXPORTED_DOOR], &unbound, target);
    }
    dlerror();
    errno = saved_errno;
}

/* Where an exported door leads if no driver has its symbol. */
static CUresult not_found(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

void *door_enter(uintptr_t address)
{
    size_t door = door_at(address);
    if (door >= FIRST_NCCL_DOOR) {
        enum nccl_entry entry = (door - FIRST_NCCL_DOOR) / SPARE_DOORS;
        return runtime_route_nccl(entry,
                                  nccl_targets[entry][(door - FIRST_NCCL_DOOR) % SPARE_DOORS]);
    }
    if (door >= ROW_DOORS) {
        const struct stranger *stranger = &strangers[door - ROW_DOORS];
        note_stranger(stranger->phrase);
        return stranger->target;
    }

    enum entry entry = door / DOORS_PER_ROW;
    void *_Atomic *bound = &targets[entry][door % DOORS_PER_ROW];
    if (!*bound)
        bind_exported_doors();
    void *target = *bound;
    if (!target)
        return not_found;
    bool resolves = entry == ENTRY_GetProcAddress || entry == ENTRY_GetProcAddress_v2;
    return resolves ? resolver_route(entry, target) : runtime_route(entry, target);
}
