#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static int check_owner(const struct stat *info, const char *path)
{
    if (info->st_uid != geteuid())
        return fail(CONCORDIA_SYSTEM, "%s belongs to another user (uid %u)", path, info->st_uid);
    if (info->st_mode & (S_IWGRP | S_IWOTH))
        return fail(CONCORDIA_SYSTEM, "%s can be written by other users; chmod go-w it", path);
    return CONCORDIA_OK;
}

int private_folder_make(const char *path)
{
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof partial)
        return fail(CONCORDIA_INVALID, "the path %.64s... is too long", path);
    struct stat info;
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        memcpy(partial, path, end);
        partial[end] = '\0';
        if (stat(partial, &info) == 0)
            continue;
        if (mkdir(partial, 0700) == 0 ? chmod(partial, 0700) != 0 : errno != EEXIST)
            return fail_errno("cannot create the folder %s", partial);
    }
    if (lstat(path, &info) != 0)
        return fail_errno("cannot examine %s", path);
    if (!S_ISDIR(info.st_mode))
        return fail(CONCORDIA_SYSTEM, "%s is a link or a file, not a folder", path);
    return check_owner(&info, path);
}

int private_file_check(int fd, const char *path)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return fail_errno("cannot examine %s", path);
    if (!S_ISREG(info.st_mode))
        return fail(CONCORDIA_INVALID, "%s is not a regular file", path);
    return check_owner(&info, path);
}

int path_anchor(const char *path, char **anchored)
{
    char folder[PATH_MAX];
    /* A process may be in a folder to which it has no right to find its way from the root. */
    bool is_relative = path[0] && path[0] != '/';
    bool is_joined = is_relative && getcwd(folder, sizeof folder) && access(folder, X_OK) == 0;
    if (asprintf(anchored, "%s%s%s", is_joined ? folder : "", is_joined && folder[1] ? "/" : "",
                 path) >= 0)
        return CONCORDIA_OK;
    *anchored = NULL;
    return fail_memory();
}

const char *folder_of(const char *path, char buffer[static PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

int file_read_whole(int fd, const char *path, char **bytes, size_t *length)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *buffer = size >= 0 ? malloc((size_t)size + 1) : NULL;
    if (!buffer || pread(fd, buffer, (size_t)size, 0) != size) {
        int status = fail_errno("cannot read %s", path);
        free(buffer);
        return status;
    }
    buffer[size] = '\0';
    *length = (size_t)size;
    *bytes = buffer;
    return CONCORDIA_OK;
}

int private_file_read(const char *path, char **bytes, size_t *length)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    int status = private_file_check(fd, path);
    if (!status)
        status = file_read_whole(fd, path, bytes, length);
    close(fd);
    return status;
}

int private_file_write(const char *path, const void *bytes, size_t length)
{
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= (int)sizeof temporary)
        return fail(CONCORDIA_INVALID, "the path %.64s... is too long", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot create a file beside %s", path);
    int status = CONCORDIA_OK;
    errno = ENOSPC; /* what a short write means */
    if (fchmod(fd, 0600) != 0 || write(fd, bytes, length) != (ssize_t)length ||
        rename(temporary, path) != 0) {
        status = fail_errno("cannot write %s", path);
        unlink(temporary);
    }
    close(fd);
    return status;
}
