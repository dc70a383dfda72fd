#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/error.h"
#include "base/symbols.h"
#include "base/util.h"

static void publish(struct library *library, void *const *addresses)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!library->is_loaded) {
        for (size_t i = 0; library->entry_points[i].name; i++)
            memcpy(library->entry_points[i].slot, &addresses[i], sizeof addresses[i]);
        if (library->start)
            library->start();
        library->is_loaded = true;
    }
    pthread_mutex_unlock(&lock);
}

/* Threads that race all open it, with no lock: one may be a constructor's, with the loader's. */
int library_load(struct library *library)
{
    if (library->is_loaded)
        return CONCORDIA_OK;
    void *addresses[LIBRARY_ENTRY_POINTS_MAX];
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    bool usable = handle != NULL;
    for (size_t i = 0; usable && library->entry_points[i].name; i++)
        usable = (addresses[i] = symbol_find(handle, library->entry_points[i].name)) != NULL;
    if (!usable) {
        const char *trouble = dlerror();
        return fail(CONCORDIA_UNSUPPORTED, "%s is needed %s, and cannot be loaded: %s",
                    library->file, library->purpose, trouble ? trouble : "unknown");
    }
    publish(library, addresses);
    return CONCORDIA_OK;
}
