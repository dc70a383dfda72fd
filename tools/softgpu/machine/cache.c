/* The cache of compiled kernels. An entry is a shared object followed by its checksum. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "base/hash.h"
#include "tools/softgpu/machine/compiler.h"
#include "tools/softgpu/support.h"

static void warn_once(void)
{
    static bool warned;

    if (!warned)
        complain("kernels will not be cached: %s", error_message());
    warned = true;
}

static const char *make_folder(struct arena *arena)
{
    const char *root = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (!root || root[0] != '/')
        root = home && home[0] == '/' ? arena_print(arena, "%s/.cache", home) : NULL;
    if (!root) {
        error_set("neither XDG_CACHE_HOME nor HOME names a folder");
        return NULL;
    }

    const char *folder = arena_print(arena, "%s/concordia/softgpu", root);
    return private_folder_make(folder) == CONCORDIA_OK ? folder : NULL;
}

static const char *entry_path(struct arena *arena, const char *folder, const char *source)
{
    struct hash128 key = hash128(source, strlen(source), compiler_fingerprint());

    return arena_print(arena, "%s/%016" PRIx64 "%016" PRIx64 ".so", folder, key.high, key.low);
}

static bool entry_is_whole(const char *path)
{
    char *bytes;
    size_t length;
    uint64_t checksum;
    bool whole = false;

    if (private_file_read(path, &bytes, &length) != CONCORDIA_OK)
        return false;
    if (length > sizeof checksum) {
        length -= sizeof checksum;
        memcpy(&checksum, bytes + length, sizeof checksum);
        whole = checksum == hash64(bytes, length, 0);
    }
    free(bytes);
    return whole;
}

static int entry_write(struct arena *arena, const char *path, int object)
{
    off_t length = lseek(object, 0, SEEK_END);
    char *bytes = length > 0 ? arena_allocate(arena, (size_t)length + sizeof(uint64_t)) : NULL;

    if (!bytes || pread(object, bytes, (size_t)length, 0) != length)
        return fail_errno("cannot read the compiler's output");

    uint64_t checksum = hash64(bytes, (size_t)length, 0);
    memcpy(bytes + length, &checksum, sizeof checksum);
    return private_file_write(path, bytes, (size_t)length + sizeof checksum);
}

static int open_code(const char *path, kernel_entry **entry)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    *entry = library ? (kernel_entry *)dlsym(library, KERNEL_ENTRY_NAME) : NULL;
    return *entry ? CONCORDIA_OK : fail(CONCORDIA_SYSTEM, "%s", dlerror());
}

static int compile(struct arena *arena, const char *source, const char *folder, const char *path,
                   kernel_entry **entry)
{
    int object = memfd_create("softgpu", MFD_CLOEXEC);
    if (object < 0)
        return fail_errno("cannot prepare to run cc");

    int status = compiler_run(source, folder, object);
    if (status || (path && !entry_write(arena, path, object) && !open_code(path, entry))) {
        close(object);
        return status;
    }
    /* The descriptor stays open: the loader would take a reused path for the same object. */
    warn_once();
    return open_code(arena_print(arena, "/proc/self/fd/%d", object), entry);
}

int code_load(const char *source, kernel_entry **entry)
{
    struct arena arena = {0};
    const char *folder = make_folder(&arena);
    const char *path = folder ? entry_path(&arena, folder, source) : NULL;
    int status = CONCORDIA_OK;

    if (!path || !entry_is_whole(path) || open_code(path, entry) != CONCORDIA_OK)
        status = compile(&arena, source, folder, path, entry);
    arena_free(&arena);
    return status;
}
