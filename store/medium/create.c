/* Making a store's file, and removing it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/util.h"
#include "store/medium/medium.h"

/* tmpfs undoes an interrupted allocation, so a profiler's signals could starve one large call. */
#define ALLOCATION_STEP (8 * MIB)

int medium_free_room(const char *path, uint64_t *bytes)
{
    char buffer[PATH_MAX];
    struct statfs info;
    if (statfs(folder_of(path, buffer), &info) != 0)
        return fail_errno("cannot create the store %s", path);
    /* A tmpfs with no size limit reports no blocks at all. */
    *bytes = info.f_blocks ? (uint64_t)info.f_bavail * (uint64_t)info.f_bsize : UINT64_MAX;
    return CONCORDIA_OK;
}

/* Allocating now keeps a full file system from turning into SIGBUS later. */
static int fill_file(int fd, const char *path, uint64_t size, const void *head, size_t head_length)
{
    for (uint64_t done = 0; done < size;) {
        uint64_t step = min_u64(ALLOCATION_STEP, size - done);
        errno = posix_fallocate(fd, (off_t)done, (off_t)step);
        if (errno == 0)
            done += step;
        else if (errno != EINTR)
            return fail_errno("cannot allocate %s for the store %s", size_text(size).text, path);
    }
    if (fchmod(fd, 0600) != 0 || pwrite(fd, head, head_length, 0) != (ssize_t)head_length ||
        fsync(fd) != 0)
        return fail_errno("cannot write the store %s", path);
    return CONCORDIA_OK;
}

static int check_room(const char *path, uint64_t size)
{
    uint64_t room;
    int status = medium_free_room(path, &room);
    if (status)
        return status;
    if (room < size)
        return fail(CONCORDIA_FULL, "cannot create the store %s: it needs %s, and %s is free", path,
                    size_text(size).text, size_text(room).text);
    /* Exceeding this limit would kill the host program with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return fail(CONCORDIA_FULL, "cannot create the store %s: it needs %s, and ulimit -f is %s",
                    path, size_text(size).text, size_text(limit.rlim_cur).text);
    return CONCORDIA_OK;
}

int medium_sync_folder(const char *path)
{
    char buffer[PATH_MAX];
    int fd = open(folder_of(path, buffer), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = CONCORDIA_OK;
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        status = fail_errno("cannot sync the folder of the store %s", path);
    if (fd >= 0)
        close(fd);
    return status;
}

int medium_create(const char *path, uint64_t size, const void *head, size_t head_length)
{
    int status = check_room(path, size);
    if (status)
        return status;

    /* A file with no name vanishes with its creator. Not every file system has them. */
    char source[PATH_MAX + 8];
    int fd = open(folder_of(path, source), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    bool named = fd < 0;
    if (named) {
        snprintf(source, sizeof source, "%s.XXXXXX", path);
        fd = mkostemp(source, O_CLOEXEC);
    } else {
        snprintf(source, sizeof source, "/proc/self/fd/%d", fd);
    }
    if (fd < 0)
        return fail_errno("cannot create the store %s", path);

    status = fill_file(fd, path, size, head, head_length);
    if (!status && linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) && errno != EEXIST)
        status = fail_errno("cannot create the store %s", path);
    if (named)
        unlink(source);
    close(fd);
    return status ? status : medium_sync_folder(path);
}

int medium_remove(const char *path)
{
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode) && unlink(path) != 0)
        return fail_errno("cannot remove the store %s", path);
    return CONCORDIA_OK;
}
