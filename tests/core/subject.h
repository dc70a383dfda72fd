/* A store with one device region, and a host copy of what the region should hold. */
#ifndef TESTS_CORE_SUBJECT_H
#define TESTS_CORE_SUBJECT_H

#include "tests/core/gpu.h"

#define ENTRY 1024

extern struct subject {
    concordia_store *store;
    concordia_region *region;
    enum concordia_tracker tracker;
    CUdeviceptr memory;
    unsigned char *expected;
    size_t bytes;
    uint64_t step;
} subject;

/* Leaves the whole region sealed, as zeros, in the first epoch. */
void subject_open(enum concordia_tracker tracker, size_t entries, uint64_t capacity);

/* Fills entries in a stream's order, and marks them if the tracker needs that. */
void subject_fill(CUstream in, size_t first, size_t count, unsigned char value);

int subject_commit(concordia_ticket *ticket);
int subject_seal(void);

/* The store holds what is expected, for this writer and for a new reader. */
void subject_expect(void);
void subject_close(void);

#endif
