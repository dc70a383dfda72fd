#include "digest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "report.h"

#define BLOCK_BYTES (1 << 20)

/* A file that is younger could change again within the same tick of its file system's clock. */
#define SETTLED_SECONDS 2

struct cache_entry {
    struct digest stamp, content, check;
};

void digest_add(struct digest *digest, const void *bytes, size_t length)
{
    XXH128_hash_t added = XXH3_128bits(bytes, length);
    uint64_t both[] = {digest->low, digest->high, added.low64, added.high64};
    XXH128_hash_t folded = XXH3_128bits(both, sizeof both);
    *digest = (struct digest){folded.low64, folded.high64};
}

static void add_stamp(struct digest *digest, const struct stat *file)
{
    uint64_t facts[] = {file->st_dev,         file->st_ino,          file->st_size,
                        file->st_mtim.tv_sec, file->st_mtim.tv_nsec, file->st_ctim.tv_sec,
                        file->st_ctim.tv_nsec};
    DIGEST_ADD(digest, facts);
}

bool digest_add_stamp(struct digest *digest, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    add_stamp(digest, &file);
    return true;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* One entry for each inode, so a file that changes leaves nothing behind. Makes the folders. */
static bool find_entry(const struct stat *file, char path[PATH_MAX])
{
    const char *own = variable("CONCORDIA_CACHE"), *shared = variable("XDG_CACHE_HOME");
    if (shared && shared[0] != '/') /* as the XDG specification asks */
        shared = NULL;
    const char *root = own ? own : shared ? shared : variable("HOME");
    const char *below = own ? "" : shared ? "/concordia" : "/.cache/concordia";
    if (!root || snprintf(path, PATH_MAX, "%s%s/gguf-1/%jx-%jx", root, below,
                          (uintmax_t)file->st_dev, (uintmax_t)file->st_ino) >= PATH_MAX)
        return false;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return true;
}

/* Returns -1 unless the entry is this user's alone. */
static int open_entry(const struct stat *file)
{
    char path[PATH_MAX];
    struct stat entry;
    int fd =
        find_entry(file, path) ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    if (fd < 0 || (fstat(fd, &entry) == 0 && S_ISREG(entry.st_mode) && entry.st_uid == geteuid() &&
                   !(entry.st_mode & (S_IWGRP | S_IWOTH))))
        return fd;
    close(fd);
    return -1;
}

static struct digest entry_check(const struct cache_entry *entry)
{
    struct digest check = entry->stamp;
    DIGEST_ADD(&check, entry->content);
    return check;
}

static bool read_content(const char *path, struct digest *content)
{
    FILE *file = fopen(path, "rbe");
    char *block = file ? malloc(BLOCK_BYTES) : NULL;
    for (size_t length; block && (length = fread(block, 1, BLOCK_BYTES, file));)
        digest_add(content, block, length);
    bool whole = (block && !ferror(file)) || give_up("cannot read %s: %s", path, strerror(errno));
    free(block);
    if (file)
        fclose(file);
    return whole;
}

static bool fill_entry(struct cache_entry *entry, const char *path, struct digest stamp)
{
    struct digest stamp_after = {0};
    *entry = (struct cache_entry){.stamp = stamp};
    if (!read_content(path, &entry->content))
        return false;
    digest_add_stamp(&stamp_after, path);
    entry->check = entry_check(entry);
    return digest_equal(stamp, stamp_after) || give_up("%s changed while it was read", path);
}

bool digest_add_file(struct digest *digest, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return give_up("cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(file.st_mode))
        return give_up("%s is not a regular file", path);
    struct digest stamp = {0};
    add_stamp(&stamp, &file);

    struct cache_entry entry;
    int cache = time(NULL) - file.st_ctime > SETTLED_SECONDS ? open_entry(&file) : -1;
    bool cached = cache >= 0 && pread(cache, &entry, sizeof entry, 0) == sizeof entry &&
                  digest_equal(entry.stamp, stamp) &&
                  digest_equal(entry.check, entry_check(&entry));
    bool known = cached || fill_entry(&entry, path, stamp);
    if (known)
        DIGEST_ADD(digest, entry.content);
    if (cache >= 0) {
        if (known && !cached && pwrite(cache, &entry, sizeof entry, 0) != sizeof entry)
            say("cannot cache the digest of %s: %s", path, strerror(errno));
        close(cache);
    }
    return known;
}
