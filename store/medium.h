/* The arena's file: creating, locking and mapping it. */
#ifndef STORE_MEDIUM_H
#define STORE_MEDIUM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct medium {
    char *path;
    int fd;
    int lock_fd; /* apart from fd, because a mapping would keep the lock alive */
    unsigned char *base;
    uint64_t size;
    struct medium *next_locked;
};

/* Maps an existing file; a writer locks it first. Close the medium whatever the outcome. */
int medium_open(struct medium *medium, const char *path, bool writer);
void medium_close(struct medium *medium);

/* For a reader: makes the first `bytes` of the mapping writable, without taking the lock. */
int medium_allow_writes(struct medium *medium, size_t bytes);

/* Makes `path` appear at once, fully allocated and starting with `head`, unless it exists. */
int medium_create(const char *path, uint64_t size, const void *head, size_t head_length);

/* Room for a new file at `path`. */
int medium_free_room(const char *path, uint64_t *bytes);

bool medium_has_writer(const struct medium *medium);
bool medium_is_memory(const struct medium *medium);

/* Whoever sees a write made after this also sees those made before it. */
void medium_barrier(const struct medium *medium);

#endif
