#include "interpose/nccl/rebinding.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "interpose/loader/imports.h"
#include "interpose/loader/keeping.h"
#include "interpose/loader/objects.h"
#include "interpose/nccl/watchdog.h"

static const char *const symbols[NCCL_ENTRY_COUNT] = {
#define CALL(name, ...) "nccl" #name,
#include "interpose/table/nccl.def"
};

static struct interpose_preload *_Atomic shared;

/* These belong to whoever holds the loader's list. */
static struct {
    void *function; /* a definition, or NULL */
    void *door;     /* the last that was handed out */
} entries[NCCL_ENTRY_COUNT];
static bool is_ambiguous;
static unsigned long long loads_rebound;

static atomic_bool has_missed_some;

static void rebind(const struct import *import)
{
    enum nccl_entry entry = 0;
    while (entry < NCCL_ENTRY_COUNT && strcmp(symbols[entry], import->symbol) != 0)
        entry++;
    if (entry == NCCL_ENTRY_COUNT || !*import->slot || *import->slot == entries[entry].door)
        return;
    /* Half a program's calls would be worse than none: a group might never seem to end. */
    if (is_ambiguous) {
        has_missed_some = true;
        return;
    }
    void *function = entries[entry].function;
    if (!function || !(import->is_lazy || *import->slot == function))
        return;
    /* The loader would have kept the library for this import, had it bound it itself. */
    if (import->is_lazy && !keeping_ask(function)) {
        has_missed_some = true;
        return;
    }
    entries[entry].door = shared->nccl_door(entry, function);
    if (entries[entry].door == function || !import_redirect(import, entries[entry].door))
        has_missed_some = true;
}

static void rebind_all(void)
{
    bool is_loaded = false;
    is_ambiguous = false;
    for (enum nccl_entry entry = 0; entry < NCCL_ENTRY_COUNT; entry++) {
        unsigned definitions = objects_defining(symbols[entry], &entries[entry].function);
        is_loaded |= definitions > 0;
        is_ambiguous |= definitions > 1;
    }
    if (is_loaded)
        imports_visit_slots("nccl", rebind);
}

/* Only where the program is about to take the loader's lock itself, since this waits for it. */
static void catch_up(void)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    int saved_errno = errno;
    objects_when_relocated(&loads_rebound, rebind_all);
    if ((has_missed_some || shared->nccl_lacks_doors) && !atomic_flag_test_and_set(&said)) {
        watchdog_stop_asking();
        notice("not all calls to NCCL can be seen, so its errors are not watched; the usual cause "
               "is a second library that defines its functions");
    }
    errno = saved_errno;
}

void rebinding_start(struct interpose_preload *preload)
{
    shared = preload;
    preload->after_load = catch_up;
    catch_up();
}
