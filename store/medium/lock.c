#include "store/medium/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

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

int lock_open(struct medium *medium, int (*open_file)(const char *path, int access, int *fd))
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
    return status;
}

int lock_take(struct medium *medium, int patience_ms)
{
    uint64_t start = clock_now(), deadline = clock_deadline(patience_ms);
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

void lock_close_files(struct medium *medium)
{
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
}

bool medium_has_writer(const struct medium *medium)
{
    struct flock lock = writer_lock();
    return fcntl(medium->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
