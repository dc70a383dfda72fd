#include "jit/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/settings.h"
#include "base/util.h"

/* A file is named by its key in hexadecimal. It holds the entry, then a checksum seeded by the key.
 */
#define KEY_DIGITS 32
#define NAME_BYTES 48 /* room for the name of one that a killed writer left half done */

/* The folder is measured each time that this fraction of its limit has been saved. */
#define TRIM_FRACTION 8

struct file {
    char name[NAME_BYTES];
    uint64_t used, bytes;
};

struct hash128 cache_key_add(struct hash128 key, const void *bytes, size_t length)
{
    struct hash128 both[2] = {key, hash128(bytes, length, 0)};
    return hash128(both, sizeof both, 0);
}

static int entry_path(const struct cache *cache, struct hash128 key, char path[static PATH_MAX])
{
    struct settings settings;
    int status = settings_read(&settings);
    if (status)
        return status;
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    int length;
    if (settings.cache)
        length = snprintf(path, PATH_MAX, "%s/%s", settings.cache, cache->folder);
    else if (xdg && xdg[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/concordia/%s", xdg, cache->folder);
    else if (home && home[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/.cache/concordia/%s", home, cache->folder);
    else
        return fail(CONCORDIA_INVALID, "neither CONCORDIA_CACHE nor HOME is set");
    if (length > PATH_MAX - NAME_BYTES)
        return fail(CONCORDIA_INVALID, "the cache's path is too long");
    status = private_folder_make(path);
    snprintf(path + length, PATH_MAX - length, "/%016" PRIx64 "%016" PRIx64, key.high, key.low);
    return status;
}

static bool is_intact(const char *file, size_t length, struct hash128 key)
{
    uint64_t checksum;
    if (length < sizeof checksum)
        return false;
    memcpy(&checksum, file + length - sizeof checksum, sizeof checksum);
    return checksum == hash64(file, length - sizeof checksum, key.low);
}

bool cache_load(const struct cache *cache, struct hash128 key, char **bytes, size_t *length)
{
    char path[PATH_MAX], *file;
    size_t file_length;
    if (entry_path(cache, key, path) || private_file_read(path, &file, &file_length))
        return false;
    if (!is_intact(file, file_length, key)) {
        free(file);
        return false;
    }
    /* Access times are seldom kept. */
    utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
    *length = file_length - sizeof(uint64_t);
    *bytes = file;
    file[*length] = '\0';
    return true;
}

static size_t list_files(DIR *folder, struct file **files)
{
    size_t count = 0, capacity = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;
        size_t length = strlen(entry->d_name);
        if (strspn(entry->d_name, "0123456789abcdef") != KEY_DIGITS || length >= NAME_BYTES ||
            fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !array_reserve(files, &capacity, count + 1, sizeof **files))
            continue;
        struct file *file = &(*files)[count++];
        memcpy(file->name, entry->d_name, length + 1);
        file->used = info.st_mtim.tv_sec * NS_PER_S + info.st_mtim.tv_nsec;
        file->bytes = info.st_size;
    }
    return count;
}

static int latest_first(const void *a, const void *b)
{
    const struct file *first = a, *second = b;
    return (first->used < second->used) - (first->used > second->used);
}

static void trim(const char *path, uint64_t room)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    struct file *files = NULL;
    size_t count = list_files(folder, &files);
    if (files)
        qsort(files, count, sizeof *files, latest_first);
    uint64_t total = 0;
    for (size_t i = 0; files && i < count; i++) {
        total += files[i].bytes;
        if (total > room)
            unlinkat(dirfd(folder), files[i].name, 0);
    }
    free(files);
    closedir(folder);
}

static int save(struct cache *cache, struct hash128 key, const struct iovec *pieces, size_t count)
{
    char path[PATH_MAX];
    int status = entry_path(cache, key, path);
    if (status)
        return status;
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += pieces[i].iov_len;
    if (length > cache->bytes_max / 2)
        return CONCORDIA_OK; /* it would push out all the rest */

    char *file = malloc(length + sizeof(uint64_t)), *end = file;
    if (!file)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        if (pieces[i].iov_len)
            end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);
    uint64_t checksum = hash64(file, length, key.low);
    memcpy(end, &checksum, sizeof checksum);
    length += sizeof checksum;
    status = private_file_write(path, file, length);
    free(file);

    if (!status && atomic_fetch_sub(&cache->until_trim, (int64_t)length) < (int64_t)length) {
        uint64_t slack = cache->bytes_max / TRIM_FRACTION;
        cache->until_trim = (int64_t)slack;
        *strrchr(path, '/') = '\0';
        trim(path, cache->bytes_max - slack);
    }
    return status;
}

void cache_save(struct cache *cache, struct hash128 key, const struct iovec *pieces, size_t count)
{
    if (save(cache, key, pieces, count) && !atomic_exchange(&cache->has_complained, true))
        notice("%s: %s", cache->without, error_message());
}
