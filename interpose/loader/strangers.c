#include "interpose/loader/strangers.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "interpose/loader/imports.h"
#include "interpose/loader/objects.h"
#include "interpose/table/contract.h"

static struct interpose_preload *_Atomic watched;

/* The loader binds such an import straight to the driver, so its calls cannot be seen. */
static bool note_if_stranger(const char *object, const char *symbol)
{
    static char phrase[256];
    if (!watched->is_stranger(symbol) || !object_defines(DRIVER_SONAME, symbol))
        return false;
    snprintf(phrase, sizeof phrase, "%.128s is linked against %.64s, which is not hooked",
             object[0] ? basename(object) : "the program", symbol);
    const char *none = NULL;
    atomic_compare_exchange_strong(&watched->stranger_called, &none, phrase);
    return true;
}

static void look_for_strangers(void)
{
    if (!watched->stranger_called)
        imports_visit_names(note_if_stranger);
}

void strangers_scan(void)
{
    static unsigned long long loads_scanned;
    objects_when_listed(&loads_scanned, look_for_strangers);
}

void strangers_watch(struct interpose_preload *preload)
{
    watched = preload;
}

const char *strangers_first_called(void)
{
    if (!watched)
        return NULL;
    strangers_scan();
    return watched->stranger_called;
}
