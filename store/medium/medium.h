/*
 * What a store lies on. Every read, write and barrier of the log passes through here.
 *
 * A write is durable once the same thread's next barrier has returned. The first failure of either
 * ends the writer: after a failed sync, nobody knows what the disk holds.
 */
#ifndef STORE_MEDIUM_H
#define STORE_MEDIUM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEDIUM_SECTOR_MAX 4096

enum medium_access {
    MEDIUM_READ,
    MEDIUM_POST,     /* may write a request to the writer, and takes no lock */
    MEDIUM_STAND_BY, /* all but the lock, for medium_inherit; until then it only reads */
    MEDIUM_WRITE
};

enum medium_kind {
    MEDIUM_MEMORY,
    MEDIUM_PMEM,
    MEDIUM_DISK
};

struct medium_traits {
    enum medium_kind kind;
    bool is_device;  /* it is there before the store, and stays after it */
    bool persistent; /* through a loss of power */
    bool pinnable;   /* a GPU's writes to the mapping reach the store */
};

/* How far the writes so far are to have got. */
enum medium_stage {
    MEDIUM_SENT,
    MEDIUM_VISIBLE,
    MEDIUM_DURABLE
};

struct medium;

/* Those that can fail return 0 or an errno. */
struct medium_ops {
    int (*read)(struct medium *medium, uint64_t offset, void *bytes, size_t length);
    int (*write)(struct medium *medium, uint64_t offset, const void *bytes, size_t length);
    void (*flush)(struct medium *medium, uint64_t offset, size_t length); /* may be NULL */
    int (*finish)(struct medium *medium, enum medium_stage stage);
    void (*close)(struct medium *medium, bool keep_mapping);
};

struct medium {
    const struct medium_ops *ops;
    void *state;
    struct medium_traits traits;
    uint64_t size;
    uint32_t sector;     /* writes cover whole ones, and a torn write may ruin all of each */
    unsigned char *base; /* NULL if it is not mapped */

    char *path;
    int fd;      /* for reading, and for readers' holds */
    int lock_fd; /* apart from fd, because a mapping would keep the lock alive */
    struct medium *next_locked;

    atomic_int error;
    _Atomic uint64_t barriers, uring_writes;
};

/* ---- open.c ---- */

/* Tells the medium from the path. Close it whatever the outcome. */
int medium_open(struct medium *medium, const char *path, enum medium_access access);
void medium_close(struct medium *medium, bool keep_mapping);

/* Fails if its path now names another file, or none. */
int medium_check_path(const struct medium *medium);

/* Takes the lock from a writer that has been killed, however long it takes to let go. */
int medium_inherit(struct medium *medium);

/* ---- create.c ---- */

/* Makes `path` appear at once, fully allocated and starting with `head`, unless it exists. */
int medium_create(const char *path, uint64_t size, const void *head, size_t head_length);

/* Or a new file's name could vanish with the power, and every sealed epoch with it. */
int medium_sync_folder(const char *path);

/* Removes a file if it is there. A device stays. */
int medium_remove(const char *path);

/* Room for a new file at `path`. */
int medium_free_room(const char *path, uint64_t *bytes);

/* ---- medium.c ---- */

/* CONCORDIA_DAMAGED: a bad sector. */
int medium_read(struct medium *medium, uint64_t offset, void *bytes, size_t length);

/* Takes a copy. A failure is reported by whichever of the three below comes next. */
void medium_write(struct medium *medium, uint64_t offset, const void *bytes, size_t length);

/* Counts what was stored straight into the mapping as written. */
void medium_flush(struct medium *medium, uint64_t offset, size_t length);

int medium_barrier(struct medium *medium);

/* Starts the writes so far on their way, without waiting where that is possible. */
void medium_send(struct medium *medium);

/* Waits until other processes can read what was written, durable or not. */
int medium_settle(struct medium *medium);

int medium_check(const struct medium *medium);

#endif
