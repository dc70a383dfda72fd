#include "interpose/image/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/symbols.h"
#include "base/util.h"

struct image_libraries libs;

struct entry_point {
    const char *name;
    void *slot;
};

#define ENTRY_POINTS_MAX 16

struct library {
    const char *file, *purpose;
    struct entry_point entry_points[ENTRY_POINTS_MAX]; /* ends at one with no name */
    atomic_bool is_loaded;
};

#define X(name) {#name, &libs.name},
static struct library elf = {"libelf.so.1", "to read cubins", {LIBELF_ENTRY_POINTS(X)}, false};
static struct library lz4 = {"liblz4.so.1", "to unpack this code", {LIBLZ4_ENTRY_POINTS(X)}, false};
static struct library zstd = {
    "libzstd.so.1", "to unpack this code", {LIBZSTD_ENTRY_POINTS(X)}, false};
#undef X

static void publish(struct library *library, void *const *addresses)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!library->is_loaded) {
        for (size_t i = 0; library->entry_points[i].name; i++)
            memcpy(library->entry_points[i].slot, &addresses[i], sizeof addresses[i]);
        if (library == &elf)
            libs.elf_version(EV_CURRENT);
        library->is_loaded = true;
    }
    pthread_mutex_unlock(&lock);
}

/* Threads that race all open it, with no lock: one may be a constructor's, which has the loader's.
 */
static int load(struct library *library)
{
    if (library->is_loaded)
        return CONCORDIA_OK;
    void *addresses[ENTRY_POINTS_MAX], *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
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

int libelf_load(void)
{
    return load(&elf);
}

int liblz4_load(void)
{
    return load(&lz4);
}

int libzstd_load(void)
{
    return load(&zstd);
}
