#include "store/medium.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/util.h"

/* A writer that was just killed holds its lock until the kernel has closed its files. */
#define LOCK_PATIENCE_MS 500

/* tmpfs undoes an interrupted allocation, so a profiler's signals could starve one large call. */
#define ALLOCATION_STEP (8 * MIB)

static pthread_mutex_t locked_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct medium *locked_media;

static void hold_locked_media(void)
{
    pthread_mutex_lock(&locked_mutex);
}

static void release_locked_media(void)
{
    pthread_mutex_unlock(&locked_mutex);
}

/* A forked child would keep the lock after the writer's death, and the file after its removal. */
static void drop_locks_in_child(void)
{
    for (struct medium *medium = locked_media; medium; medium = medium->next_locked) {
        close(medium->lock_fd);
        close(medium->fd);
        medium->lock_fd = medium->fd = -1;
    }
    locked_media = NULL;
    release_locked_media();
}

static void follow_forks(void)
{
    pthread_atfork(hold_locked_media, release_locked_media, drop_locks_in_child);
}

static struct flock writer_lock(void)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
}

static int open_file(const char *path, int access, int *fd)
{
    *fd = open(path, access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (*fd >= 0)
        return CONCORDIA_OK;
    if (errno == ENOENT)
        return fail(CONCORDIA_NOT_FOUND, "there is no store at %s", path);
    if (errno == ELOOP)
        return fail(CONCORDIA_INVALID, "%s is a symbolic link; give the store's own path", path);
    if (errno == EISDIR)
        return fail(CONCORDIA_INVALID, "%s is a folder, and a store is a file", path);
    return fail_errno("cannot open the store %s", path);
}

static int take_lock(struct medium *medium)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);

    hold_locked_media();
    int status = open_file(medium->path, O_RDWR, &medium->lock_fd);
    if (status == CONCORDIA_OK) {
        medium->next_locked = locked_media;
        locked_media = medium;
    }
    release_locked_media();
    if (status)
        return status;

    uint64_t start = clock_now(), deadline = clock_deadline(LOCK_PATIENCE_MS);
    struct flock lock = writer_lock();
    while (fcntl(medium->lock_fd, F_OFD_SETLK, &lock) != 0) {
        if (errno != EAGAIN && errno != EACCES)
            return fail_errno("cannot lock the store %s", medium->path);
        if (clock_now() > deadline)
            return fail(CONCORDIA_LOCKED, "the store %s has another writer", medium->path);
        clock_back_off(start);
    }
    return CONCORDIA_OK;
}

static int map_file(struct medium *medium, bool writer)
{
    struct stat opened, locked;
    if (fstat(medium->fd, &opened) != 0 || (writer && fstat(medium->lock_fd, &locked) != 0))
        return fail_errno("cannot examine the store %s", medium->path);
    if (writer && (opened.st_ino != locked.st_ino || opened.st_dev != locked.st_dev))
        return fail(CONCORDIA_LOCKED, "another writer has replaced the store %s", medium->path);
    if (opened.st_size == 0)
        return CONCORDIA_OK;

    size_t size = (size_t)opened.st_size;
    void *base = mmap(NULL, size, PROT_READ | (writer ? PROT_WRITE : 0), MAP_SHARED, medium->fd, 0);
    if (base == MAP_FAILED)
        return fail_errno("cannot map the store %s", medium->path);
    madvise(base, size, MADV_DONTFORK);
    madvise(base, size, MADV_DONTDUMP);
    medium->base = base;
    medium->size = size;
    return CONCORDIA_OK;
}

int medium_open(struct medium *medium, const char *path, bool writer)
{
    *medium = (struct medium){.path = strdup(path), .fd = -1, .lock_fd = -1};
    if (!medium->path)
        return fail_memory();
    int status = writer ? take_lock(medium) : CONCORDIA_OK;
    if (!status)
        status = open_file(path, writer ? O_RDWR : O_RDONLY, &medium->fd);
    /* Root may look at anybody's store, so that an operator can. */
    if (!status && (writer || geteuid() != 0))
        status = private_file_check(medium->fd, path);
    struct stat info;
    if (!status && fstat(medium->fd, &info) == 0 && !S_ISREG(info.st_mode))
        status = fail(CONCORDIA_INVALID, "%s is not a regular file, so not a store", path);
    return status ? status : map_file(medium, writer);
}

int medium_allow_writes(struct medium *medium, size_t bytes)
{
    int fd;
    struct stat mapped, opened;
    int status = open_file(medium->path, O_RDWR, &fd);
    if (status)
        return status;
    if (fstat(medium->fd, &mapped) != 0 || fstat(fd, &opened) != 0)
        status = fail_errno("cannot examine the store %s", medium->path);
    else if (mapped.st_ino != opened.st_ino || mapped.st_dev != opened.st_dev)
        status = fail(CONCORDIA_BUSY, "the store %s has just been replaced", medium->path);
    else if (mmap(medium->base, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
             MAP_FAILED)
        status = fail_errno("cannot map the store %s", medium->path);
    close(fd);
    return status;
}

void medium_close(struct medium *medium)
{
    if (!medium->path)
        return;
    if (medium->base)
        munmap(medium->base, medium->size);

    hold_locked_media();
    if (medium->fd >= 0)
        close(medium->fd);
    for (struct medium **link = &locked_media; *link; link = &(*link)->next_locked)
        if (*link == medium) {
            *link = medium->next_locked;
            close(medium->lock_fd);
            break;
        }
    release_locked_media();
    free(medium->path);
    *medium = (struct medium){0};
}

static const char *folder_of(const char *path, char buffer[static PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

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
    if (fchmod(fd, 0600) != 0 || pwrite(fd, head, head_length, 0) != (ssize_t)head_length)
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
    return status;
}

bool medium_has_writer(const struct medium *medium)
{
    struct flock lock = writer_lock();
    return fcntl(medium->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool medium_is_memory(const struct medium *medium)
{
    struct statfs info;
    return fstatfs(medium->fd, &info) == 0 && info.f_type == TMPFS_MAGIC;
}

void medium_barrier(const struct medium *medium)
{
    (void)medium;
    atomic_thread_fence(memory_order_seq_cst);
}
