/* A medium in memory that loses, reorders and tears whatever no barrier has made durable. */
#ifndef TESTS_STORE_SIMULATOR_H
#define TESTS_STORE_SIMULATOR_H

#include "store/store.h"

#define SIMULATED_BYTES MIB

enum flavour {
    LIKE_PMEM, /* mapped; a line may be written back at any time, and tears into 8-byte words */
    LIKE_DISK, /* not mapped; a sector that is being written may be left as noise */
    FLAVOURS
};

enum operation {
    READ,
    WRITE,
    BARRIER
};

struct simulator {
    enum flavour flavour;
    unsigned char *visible, *durable;
    struct pending {
        uint64_t offset, length;
        unsigned char *bytes;
    } * pending;
    size_t pending_count, pending_capacity;
    bool ignores_barriers;
    uint64_t bad_byte; /* which cannot be read, unless it is 0 */

    /* Called before each operation. It returns the errno that this one is to fail with, or 0. */
    int (*before)(struct simulator *simulator, enum operation operation);
    void *context;
    struct medium medium;
};

/* A device full of zeros. */
struct simulator *simulator_create(enum flavour flavour);
void simulator_free(struct simulator *simulator);

/* With everything that was written durable. */
struct simulator *simulator_copy(const struct simulator *simulator);

/* What the next writer finds if the process is killed: all is visible, but no more is durable. */
struct simulator *simulator_kill(const struct simulator *simulator);

/* What it finds if the power fails. */
struct simulator *simulator_cut_power(const struct simulator *simulator, uint64_t *seed);

struct store_request simulator_request(struct simulator *simulator, enum store_mode mode);

#endif
