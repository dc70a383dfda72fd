/* Writing payload from memory into fresh room, back to back. */
#ifndef STORE_PACKER_H
#define STORE_PACKER_H

#include "store/store.h"

struct packer {
    struct store *store;
    struct grant grant; /* for the caller to release, once the extents are sealed or given up */
    uint64_t position;
    struct stream stream;
};

int packer_begin(struct packer *packer, struct store *store, enum claim claim, uint64_t bytes);

/* Adds to `records` the extents that put these bytes at `offset` of the object. */
void packer_put(struct packer *packer, struct records *records, const char *name, uint64_t offset,
                const unsigned char *bytes, uint64_t length);

void packer_end(struct packer *packer);

/* Makes one extent of pieces that follow each other. Set the first two, and zero the rest. */
struct joiner {
    struct packer *packer;
    struct records *records;

    char name[CONCORDIA_NAME_MAX + 1];
    uint64_t offset, length;
    unsigned char bytes[EXTENT_BYTES_MAX];
};

/* A piece is no longer than an extent. It reaches the packer with the next flush at the latest. */
void joiner_put(struct joiner *joiner, const char *name, uint64_t offset, const void *bytes,
                uint64_t length);
void joiner_flush(struct joiner *joiner);

#endif
