#include "cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "allocation.h"

/* A file holds the image and then its XXH3 hash. */

static char *folder_path(void)
{
    const char *chosen = getenv("CONCORDIA_CACHE"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen && *chosen)
        return format_text("%s/", chosen);
    if (xdg && *xdg == '/')
        return format_text("%s/concordia/", xdg);
    return home && *home ? format_text("%s/.cache/concordia/", home) : NULL;
}

static bool is_private(const struct stat *info)
{
    return info->st_uid == geteuid() && !(info->st_mode & (S_IWGRP | S_IWOTH));
}

/* Makes the folder if need be. NULL if there is none that only this user can write. */
static char *entry_path(const char *source)
{
    char *folder = folder_path(), *path = NULL;
    if (!folder)
        return NULL;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0700);
        if (slash[1])
            *slash = '/';
    }
    struct stat info;
    XXH128_hash_t key = XXH3_128bits(source, strlen(source));
    if (lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && is_private(&info))
        path = format_text("%s/llm-%016" PRIx64 "%016" PRIx64, folder, key.high64, key.low64);
    free(folder);
    return path;
}

static void *read_entry(int fd)
{
    struct stat info;
    XXH64_hash_t hash;
    if (fstat(fd, &info) != 0 || !is_private(&info) || info.st_size <= (off_t)sizeof hash)
        return NULL;
    size_t size = (size_t)info.st_size - sizeof hash;
    void *image = allocate(size, 1);
    struct iovec parts[] = {{image, size}, {&hash, sizeof hash}};
    if (readv(fd, parts, 2) == info.st_size && hash == XXH3_64bits(image, size))
        return image;
    free(image);
    return NULL;
}

void *cache_read(const char *source)
{
    char *path = entry_path(source);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    free(path);
    if (fd < 0)
        return NULL;
    void *image = read_entry(fd);
    close(fd);
    return image;
}

void cache_write(const char *source, const void *image, size_t size)
{
    char *path = entry_path(source);
    if (!path)
        return;
    char *temporary = format_text("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd >= 0) {
        XXH64_hash_t hash = XXH3_64bits(image, size);
        struct iovec parts[] = {{(void *)image, size}, {&hash, sizeof hash}};
        if (writev(fd, parts, 2) != (ssize_t)(size + sizeof hash) || rename(temporary, path) != 0)
            unlink(temporary);
        close(fd);
    }
    free(temporary);
    free(path);
}
