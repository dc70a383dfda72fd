#include "jit/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/error.h"
#include "base/files.h"
#include "base/settings.h"
#include "base/util.h"

/* A file is this header, the cubin, and the PTX without its NUL. */
struct entry_header {
    uint64_t checksum; /* of all that follows it, seeded with the key */
    uint64_t cubin_length;
};

static int entry_path(struct hash128 key, char path[static PATH_MAX])
{
    struct settings settings;
    int status = settings_read(&settings);
    if (status)
        return status;
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    int length;
    if (settings.cache)
        length = snprintf(path, PATH_MAX, "%s/handlers", settings.cache);
    else if (xdg && xdg[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/concordia/handlers", xdg);
    else if (home && home[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/.cache/concordia/handlers", home);
    else
        return fail(CONCORDIA_INVALID, "neither CONCORDIA_CACHE nor HOME is set");
    if (length > PATH_MAX - 64)
        return fail(CONCORDIA_INVALID, "the cache's path is too long");
    status = private_folder_make(path);
    snprintf(path + length, PATH_MAX - length, "/%016" PRIx64 "%016" PRIx64, key.high, key.low);
    return status;
}

static uint64_t entry_checksum(const char *entry, size_t length, struct hash128 key)
{
    size_t skipped = offsetof(struct entry_header, cubin_length);
    return hash64(entry + skipped, length - skipped, key.low);
}

static bool unpack(const char *entry, size_t length, struct hash128 key, struct jit_image *image)
{
    struct entry_header header;
    if (length < sizeof header)
        return false;
    memcpy(&header, entry, sizeof header);
    if (header.checksum != entry_checksum(entry, length, key) ||
        header.cubin_length > length - sizeof header)
        return false;

    *image = (struct jit_image){.ptx = strdup(entry + sizeof header + header.cubin_length),
                                .cubin = header.cubin_length ? malloc(header.cubin_length) : NULL,
                                .cubin_length = header.cubin_length,
                                .cached = true};
    if (!image->ptx || (header.cubin_length && !image->cubin)) {
        jit_image_free(image);
        return false;
    }
    if (image->cubin)
        memcpy(image->cubin, entry + sizeof header, header.cubin_length);
    return true;
}

bool cache_load(struct hash128 key, struct jit_image *image)
{
    char path[PATH_MAX], *entry;
    size_t length;
    if (entry_path(key, path) || private_file_read(path, &entry, &length))
        return false;
    bool found = unpack(entry, length, key, image);
    free(entry);
    return found;
}

static int save(struct hash128 key, const struct jit_image *image)
{
    char path[PATH_MAX];
    int status = entry_path(key, path);
    if (status)
        return status;
    struct entry_header header = {.cubin_length = image->cubin_length};
    size_t length = sizeof header + image->cubin_length + strlen(image->ptx);
    char *entry = malloc(length + 1);
    if (!entry)
        return fail_memory();
    memcpy(entry, &header, sizeof header);
    if (image->cubin)
        memcpy(entry + sizeof header, image->cubin, image->cubin_length);
    memcpy(entry + sizeof header + image->cubin_length, image->ptx, strlen(image->ptx) + 1);
    header.checksum = entry_checksum(entry, length, key);
    memcpy(entry, &header, sizeof header);
    status = private_file_write(path, entry, length);
    free(entry);
    return status;
}

void cache_save(struct hash128 key, const struct jit_image *image)
{
    static atomic_flag mentioned = ATOMIC_FLAG_INIT;
    if (save(key, image) && !atomic_flag_test_and_set(&mentioned))
        notice("handlers will be compiled at every start: %s", error_message());
}
