/* The superblock and the anchors. */
#ifndef STORE_HEADER_H
#define STORE_HEADER_H

#include "store/format.h"
#include "store/medium/medium.h"

/* ---- create.c ---- */

int header_check_capacity(uint64_t capacity);

/* Creates an empty store, unless a file is there. A capacity of 0 picks one. */
int header_create_file(const char *path, const char *identity, uint64_t capacity);

/* Makes one on a device, which is open and locked. Unless `forced`, only over zeros or a store. */
int header_create_on_device(struct medium *medium, const char *identity, uint64_t capacity,
                            bool forced);

/* ---- header.c ---- */

uint64_t superblock_checksum(const struct superblock *superblock);
uint64_t anchor_checksum(const struct anchor *anchor, const struct superblock *superblock);

/* CONCORDIA_NOT_FOUND unless it claims to be a store, of any version and in any condition. */
int header_check_magic(struct medium *medium);

/* Copies the superblock out, and checks it against the file. */
int header_read_superblock(struct medium *medium, struct superblock *superblock);

/* Opens the medium, and does that. Close it whatever the outcome. */
int header_peek(const char *path, enum medium_access access, struct medium *medium,
                struct superblock *superblock);

/* Finds the newer, and fails unless `wanted` of the two are sound. */
int header_read_anchors(struct medium *medium, const struct superblock *superblock, int wanted,
                        struct anchor *anchor);

/* Gives `anchor` the next serial, and writes it over the older one. The newer must be durable. */
void header_write_anchor(struct medium *medium, const struct superblock *superblock,
                         struct anchor *anchor);

/* One of the writer's counters, as far as it has published them; 0 if it cannot be read. */
uint64_t header_read_counter(struct medium *medium, enum counter counter);

/* Writes the start of one of the header's pages, whose rest is zero. */
void header_write_page(struct medium *medium, uint64_t offset, const void *bytes, size_t length);

#endif
