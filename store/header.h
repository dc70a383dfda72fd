/* The superblock and the anchors. */
#ifndef STORE_HEADER_H
#define STORE_HEADER_H

#include "store/format.h"
#include "store/medium.h"

/* Creates an empty store, unless a file is there. A capacity of 0 picks one. */
int header_create(const char *path, const char *identity, uint64_t capacity);

int header_check_capacity(uint64_t capacity);

/* Whether the file claims to be a store, of any version and in any condition. */
bool header_has_magic(const struct medium *medium);

/* Copies the superblock out, and checks it against the file. */
int header_read_superblock(const struct medium *medium, struct superblock *superblock);

/* Opens the medium as a reader, and does that. Close it whatever the outcome. */
int header_peek(const char *path, struct medium *medium, struct superblock *superblock);

int header_read_anchor(const struct medium *medium, const struct superblock *superblock,
                       struct anchor *anchor);

/* Gives `anchor` the next serial, and writes it over the older of the two. */
void header_write_anchor(const struct medium *medium, const struct superblock *superblock,
                         struct anchor *anchor);

static inline struct header *header_of(const struct medium *medium)
{
    return (struct header *)medium->base;
}

#endif
