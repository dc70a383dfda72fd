/*
 * A file on a disk. It is never mapped, since a failing disk would then kill the program with
 * SIGBUS. Writes gather in a ring of aligned buffers, and go out by io_uring or else by pwrite.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"
#include "store/medium/kinds.h"
#include "store/medium/uring.h"

#define SECTOR_BYTES MEDIUM_SECTOR_MAX
#define SLOTS 16
#define SLOT_BYTES (256 * KIB)

struct slot {
    uint64_t offset;
    size_t length, done;
    bool in_flight;
};

struct disk {
    pthread_mutex_t lock; /* held through a sync too: the kernel reports a failure only once */
    int error;
    int fd;
    unsigned char *buffers;
    struct slot slots[SLOTS];
    unsigned filling; /* the slot that writes gather in */
    struct uring *uring;
    bool uring_tried;
};

static int disk_read(struct medium *medium, uint64_t offset, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got =
            pread(medium->fd, (char *)bytes + done, length - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got ? errno : ENODATA;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

/* Finishes the slot's write here and now, from wherever it has got to. */
static void write_rest(struct disk *disk, unsigned number)
{
    struct slot *slot = &disk->slots[number];
    while (!disk->error && slot->done < slot->length) {
        ssize_t wrote = pwrite(disk->fd, disk->buffers + number * SLOT_BYTES + slot->done,
                               slot->length - slot->done, (off_t)(slot->offset + slot->done));
        if (wrote == 0 || (wrote < 0 && errno != EINTR))
            disk->error = wrote ? errno : ENOSPC;
        slot->done += wrote > 0 ? (size_t)wrote : 0;
    }
    *slot = (struct slot){0};
}

static void reap_one(struct disk *disk)
{
    unsigned number;
    int result;
    disk->error = uring_await(disk->uring, &number, &result);
    if (disk->error)
        return;
    if (result >= 0)
        disk->slots[number].done = (size_t)result;
    else if (result != -EAGAIN && result != -EINTR && result != -ECANCELED)
        disk->error = -result;
    write_rest(disk, number);
}

/* Writes in flight land in any order, so one that overlaps the next must land first. */
static void await_range(struct disk *disk, uint64_t start, uint64_t end)
{
    for (const struct slot *slot = disk->slots; slot < disk->slots + SLOTS; slot++)
        while (!disk->error && slot->in_flight && slot->offset < end &&
               start < slot->offset + slot->length)
            reap_one(disk);
}

static bool uses_uring(struct disk *disk)
{
    if (!thread_takes_io())
        return false;
    if (!disk->uring_tried)
        disk->uring = uring_open(SLOTS, disk->buffers, SLOTS * SLOT_BYTES);
    disk->uring_tried = true;
    return disk->uring != NULL;
}

static void send_filling(struct medium *medium)
{
    struct disk *disk = medium->state;
    unsigned number = disk->filling;
    struct slot *slot = &disk->slots[number];
    if (slot->length == 0)
        return;
    await_range(disk, slot->offset, slot->offset + slot->length);
    if (disk->error || !uses_uring(disk)) {
        write_rest(disk, number);
        return;
    }
    disk->error = uring_write(disk->uring, number, disk->fd, disk->buffers + number * SLOT_BYTES,
                              slot->length, slot->offset);
    slot->in_flight = true;
    medium->uring_writes++;
    disk->filling = (number + 1) % SLOTS;
    while (!disk->error && disk->slots[disk->filling].in_flight)
        reap_one(disk);
}

static int disk_write(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    struct disk *disk = medium->state;
    pthread_mutex_lock(&disk->lock);
    for (size_t done = 0; done < length && !disk->error;) {
        struct slot *slot = &disk->slots[disk->filling];
        if (slot->length == 0)
            slot->offset = offset + done;
        if (slot->length == SLOT_BYTES || slot->offset + slot->length != offset + done) {
            send_filling(medium);
            continue;
        }
        size_t piece = min_u64(length - done, SLOT_BYTES - slot->length);
        memcpy(disk->buffers + disk->filling * SLOT_BYTES + slot->length,
               (const char *)bytes + done, piece);
        slot->length += piece;
        done += piece;
    }
    int error = disk->error;
    pthread_mutex_unlock(&disk->lock);
    return error;
}

/* A sync covers only the writes that have completed. */
static int disk_finish(struct medium *medium, enum medium_stage stage)
{
    struct disk *disk = medium->state;
    pthread_mutex_lock(&disk->lock);
    if (!disk->error)
        send_filling(medium);
    if (stage >= MEDIUM_VISIBLE)
        await_range(disk, 0, UINT64_MAX);
    if (!disk->error && stage == MEDIUM_DURABLE && fdatasync(disk->fd) != 0)
        disk->error = errno;
    int error = disk->error;
    pthread_mutex_unlock(&disk->lock);
    return error;
}

static void disk_close(struct medium *medium, bool keep_mapping)
{
    (void)keep_mapping;
    struct disk *disk = medium->state;
    if (!disk)
        return;
    uring_close(disk->uring);
    munmap(disk->buffers, SLOTS * SLOT_BYTES);
    free(disk);
}

/* Some file systems take the flag, and then refuse the alignment. */
static void try_direct(struct disk *disk)
{
    if (fcntl(disk->fd, F_SETFL, O_DIRECT) != 0 ||
        pread(disk->fd, disk->buffers, SECTOR_BYTES, SECTOR_BYTES) < 0)
        fcntl(disk->fd, F_SETFL, 0);
}

int disk_attach(struct medium *medium, enum medium_access access)
{
    static const struct medium_ops ops = {disk_read, disk_write, NULL, disk_finish, disk_close};
    medium->ops = &ops;
    medium->sector = SECTOR_BYTES;
    if (access == MEDIUM_READ)
        return CONCORDIA_OK;

    struct disk *disk = malloc(sizeof *disk);
    void *buffers = disk ? mmap(NULL, SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                         : MAP_FAILED;
    if (buffers == MAP_FAILED) {
        free(disk);
        return fail_memory();
    }
    madvise(buffers, SLOTS * SLOT_BYTES, MADV_DONTFORK);
    /* Through the locked file, so that a killed writer's lock outlasts its writes. */
    *disk =
        (struct disk){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = medium->lock_fd, .buffers = buffers};
    medium->state = disk;
    try_direct(disk);
    if (access >= MEDIUM_STAND_BY)
        uring_prepare();
    return access == MEDIUM_WRITE ? disk_distrust_cache(medium) : CONCORDIA_OK;
}

int disk_distrust_cache(struct medium *medium)
{
    int status = medium_barrier(medium);
    posix_fadvise(medium->fd, 0, 0, POSIX_FADV_DONTNEED);
    return status;
}
