#include "interpose/image/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/symbols.h"
#include "base/util.h"

struct image_libraries libs;

struct entry_point {
    const char *name;
    void *slot;
};

struct library {
    const char *file, *purpose;
    const struct entry_point *entry_points; /* ends at one with no name */
    pthread_once_t once;
    char trouble[256]; /* empty if it is usable */
};

#define X(name) {#name, &libs.name},
static struct library elf = {"libelf.so.1", "to read cubins",
                             (const struct entry_point[]){LIBELF_ENTRY_POINTS(X){0}},
                             PTHREAD_ONCE_INIT, ""};
static struct library lz4 = {"liblz4.so.1", "to unpack this code",
                             (const struct entry_point[]){LIBLZ4_ENTRY_POINTS(X){0}},
                             PTHREAD_ONCE_INIT, ""};
static struct library zstd = {"libzstd.so.1", "to unpack this code",
                              (const struct entry_point[]){LIBZSTD_ENTRY_POINTS(X){0}},
                              PTHREAD_ONCE_INIT, ""};
#undef X

static bool open_library(struct library *library)
{
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    bool usable = handle != NULL;
    for (const struct entry_point *entry = library->entry_points; usable && entry->name; entry++) {
        void *address = symbol_find(handle, entry->name);
        memcpy(entry->slot, &address, sizeof address);
        usable = address != NULL;
    }
    if (!usable) {
        const char *trouble = dlerror();
        snprintf(library->trouble, sizeof library->trouble, "%s", trouble ? trouble : "unknown");
    }
    return usable;
}

static void open_elf(void)
{
    if (open_library(&elf))
        libs.elf_version(EV_CURRENT);
}

static void open_lz4(void)
{
    open_library(&lz4);
}

static void open_zstd(void)
{
    open_library(&zstd);
}

static int load(struct library *library, void (*open)(void))
{
    pthread_once(&library->once, open);
    if (library->trouble[0])
        return fail(CONCORDIA_UNSUPPORTED, "%s is needed %s, and cannot be loaded: %s",
                    library->file, library->purpose, library->trouble);
    return CONCORDIA_OK;
}

int libelf_load(void)
{
    return load(&elf, open_elf);
}

int liblz4_load(void)
{
    return load(&lz4, open_lz4);
}

int libzstd_load(void)
{
    return load(&zstd, open_zstd);
}
