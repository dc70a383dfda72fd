/* Opening a store's file or device, and telling which medium it is. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/util.h"
#include "store/medium/kinds.h"
#include "store/medium/lock.h"

/* A writer that was just killed holds its lock until its files are closed and its writes done. */
#define LOCK_PATIENCE_MS 1000
#define HEIR_PATIENCE_MS 60000

/* The path in sysfs of a device, or of something that it links to. Empty if there is none. */
static const char *sysfs_path(const char *type, dev_t device, const char *link,
                              char path[static PATH_MAX])
{
    char name[64];
    snprintf(name, sizeof name, "/sys/dev/%s/%u:%u/%s", type, major(device), minor(device), link);
    return realpath(name, path) ? path : "";
}

static bool is_devdax(const struct stat *info)
{
    char path[PATH_MAX];
    return S_ISCHR(info->st_mode) &&
           strcmp(basename(sysfs_path("char", info->st_rdev, "subsystem", path)), "dax") == 0;
}

/* Volatile CXL memory is on no NVDIMM bus, and what memmap= carves out of DRAM is on e820's. */
static bool is_nvdimm(const char *type, dev_t device)
{
    char buffer[PATH_MAX];
    const char *path = sysfs_path(type, device, "", buffer);
    return strstr(path, "/ndbus") && !strstr(path, "/e820_pmem/");
}

static int check_type(const struct stat *info, const char *path)
{
    if (S_ISDIR(info->st_mode))
        return fail(CONCORDIA_INVALID, "%s is a folder, and a store is a file", path);
    if (S_ISLNK(info->st_mode))
        return fail(CONCORDIA_INVALID, "%s is a symbolic link; give the store's own path", path);
    if (!S_ISREG(info->st_mode) && !is_devdax(info))
        return fail(CONCORDIA_INVALID,
                    "%s is not a regular file or a devdax device, so not a store", path);
    return CONCORDIA_OK;
}

/* It looks first, because merely opening some devices sets them off. */
static int open_file(const char *path, int access, int *fd)
{
    struct stat info;
    int status = lstat(path, &info) == 0 ? check_type(&info, path) : CONCORDIA_OK;
    if (status)
        return status;
    *fd = open(path, access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (*fd >= 0)
        return CONCORDIA_OK;
    if (errno == ENOENT)
        return fail(CONCORDIA_NOT_FOUND, "there is no store at %s", path);
    return fail_errno("cannot open the store %s", path);
}

static int check_file(const struct medium *medium, enum medium_access access, struct stat *info)
{
    struct stat locked;
    bool writes = access != MEDIUM_READ;
    if (fstat(medium->fd, info) != 0 || (writes && fstat(medium->lock_fd, &locked) != 0))
        return fail_errno("cannot examine the store %s", medium->path);
    if (writes && (info->st_ino != locked.st_ino || info->st_dev != locked.st_dev))
        return fail(CONCORDIA_LOCKED, "another writer has replaced the store %s", medium->path);
    int status = check_type(info, medium->path);
    /* Root may look at anybody's store, so that an operator can. */
    if (status || (access < MEDIUM_STAND_BY && geteuid() == 0))
        return status;
    if (S_ISREG(info->st_mode))
        return private_file_check(medium->fd, medium->path);
    if (info->st_mode & S_IRWXO)
        return fail(CONCORDIA_SYSTEM, "every user can open %s; chmod o-rw it", medium->path);
    return CONCORDIA_OK;
}

static bool is_in_memory(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) == 0 && (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC);
}

static bool is_fsdax(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 && info.stx_attributes & STATX_ATTR_DAX;
}

static int attach(struct medium *medium, enum medium_access access, const struct stat *info)
{
    struct medium_traits *traits = &medium->traits;
    if (S_ISCHR(info->st_mode)) {
        *traits = (struct medium_traits){MEDIUM_PMEM, .is_device = true, .pinnable = true,
                                         .persistent = is_nvdimm("char", info->st_rdev)};
        return pmem_attach(medium, access);
    }

    medium->size = (uint64_t)info->st_size;
    bool in_memory = is_in_memory(medium->fd), fsdax = is_fsdax(medium->fd);
    /* libpmem2's own switch for trying its flushes on an ordinary file, which they do not save. */
    if ((fsdax || secure_getenv("PMEM2_FORCE_GRANULARITY")) &&
        pmem_attach(medium, access) == CONCORDIA_OK) {
        *traits = (struct medium_traits){MEDIUM_PMEM, .pinnable = in_memory,
                                         .persistent = fsdax && is_nvdimm("block", info->st_dev)};
        return CONCORDIA_OK;
    }
    if (in_memory) {
        *traits = (struct medium_traits){MEDIUM_MEMORY, .pinnable = true};
        return memory_attach(medium, access);
    }
    *traits = (struct medium_traits){MEDIUM_DISK, .persistent = true};
    return disk_attach(medium, access);
}

int medium_open(struct medium *medium, const char *path, enum medium_access access)
{
    *medium = (struct medium){.path = strdup(path), .fd = -1, .lock_fd = -1};
    if (!medium->path)
        return fail_memory();
    int status = access != MEDIUM_READ ? lock_open(medium, open_file) : CONCORDIA_OK;
    if (!status && access == MEDIUM_WRITE)
        status = lock_take(medium, LOCK_PATIENCE_MS);
    if (!status)
        status = open_file(path, access == MEDIUM_READ ? O_RDONLY : O_RDWR, &medium->fd);
    struct stat info;
    if (!status)
        status = check_file(medium, access, &info);
    return status ? status : attach(medium, access, &info);
}

int medium_check_path(const struct medium *medium)
{
    struct stat ours, named;
    if (fstat(medium->fd, &ours) != 0 || lstat(medium->path, &named) != 0 ||
        ours.st_ino != named.st_ino || ours.st_dev != named.st_dev)
        return fail(CONCORDIA_EXPIRED, "the store %s has been removed or replaced", medium->path);
    return CONCORDIA_OK;
}

int medium_inherit(struct medium *medium)
{
    int status = lock_take(medium, HEIR_PATIENCE_MS);
    if (!status)
        status = medium_check_path(medium);
    return status || medium->base ? status : disk_distrust_cache(medium);
}

void medium_close(struct medium *medium, bool keep_mapping)
{
    if (!medium->path)
        return;
    if (medium->ops)
        medium->ops->close(medium, keep_mapping);
    lock_close_files(medium);
    free(medium->path);
    *medium = (struct medium){0};
}
