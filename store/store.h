/*
 * The log. Any thread may take grants, read and count; one thread at a time appends and seals.
 * An epoch is: fill some grants, store_append the changes that refer to them, store_seal.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "store/catalog.h"
#include "store/counters.h"
#include "store/journal.h"

enum store_mode {
    STORE_READ,
    STORE_WRITE,
    STORE_WRITE_FRESH
};

struct store {
    struct medium medium;
    struct superblock superblock;
    struct space space;
    struct journal journal;
    bool writer;
    bool created; /* we are its first writer */

    pthread_mutex_t catalog_lock;
    struct catalog catalog;
    bool catalog_lost; /* it could not follow the journal, which ends this writer */

    /* The sealing thread's own. */
    struct anchor anchor;
    struct journal_cursor sealed_tail, tail;
    bool started; /* a start record of ours is sealed */
    bool use_reserve;
    uint64_t epoch_payload_bytes, epoch_logged_bytes;

    _Atomic uint64_t *counters;
    _Atomic uint64_t reader_counters[COUNTER_COUNT];
};

/* A NULL identity matches any, for readers. `capacity` is for a new store; 0 picks one. */
int store_open(const char *path, const char *identity, uint64_t capacity, enum store_mode mode,
               struct store **store);

/* Unless `quiet`, a device may still write into our grants, so leases and mapping stay. */
void store_close(struct store *store, bool quiet);

/* Fails if the catalog is lost. For the sealing thread, or with the catalog's lock. */
int store_check_catalog(const struct store *store);

/* `length` object bytes from `offset`, which lie at `position` in a grant. */
struct store_run {
    uint64_t offset, position, length;
};

struct store_change {
    enum record_type type; /* write, truncate or drop */
    const char *name;
    uint64_t size; /* of a truncate */
    const struct grant *grant;
    const struct store_run *runs;
    size_t run_count;
};

/* Checksums the payload and writes the epoch's changes. After a failure nothing is written. */
int store_append(struct store *store, const struct store_change *changes, size_t count);

/* Makes the appended changes the next epoch. After a failure they are gone. */
int store_seal(struct store *store, uint64_t step);

/* Takes back the room of epochs that failed. No grant may be in use. */
void store_reclaim(struct store *store);

/* The memory at a position of a grant, and how many bytes from there are contiguous. */
unsigned char *store_payload(const struct store *store, const struct grant *grant,
                             uint64_t position, uint64_t *contiguous);

struct concordia_point store_sealed(struct store *store);

/* Both are 0 on failure. `live_bytes` leaves out the holes; it is slow to find, and may be NULL. */
int store_size(struct store *store, const char *name, uint64_t *size, uint64_t *live_bytes);

/* Hands over the verified bytes in a range, in order, skipping holes. A failure stops the read. */
typedef int store_reader(void *context, uint64_t offset, const void *bytes, uint64_t length);
int store_read(struct store *store, const char *name, uint64_t offset, uint64_t length,
               store_reader *reader, void *context);

struct store_listing {
    char *name;
    uint64_t size;
};

/* The objects, sorted by name. Free the listing whatever the outcome. */
int store_list(struct store *store, struct store_listing **listing, size_t *count);
void store_listing_free(struct store_listing *listing, size_t count);

static inline void store_count(struct store *store, enum counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&store->counters[counter], amount, memory_order_release);
}

static inline void store_set(struct store *store, enum counter counter, uint64_t value)
{
    atomic_store_explicit(&store->counters[counter], value, memory_order_release);
}

/* For `ckptctl status`. */
void store_set_opaque_reason(struct store *store, const char *reason);

int store_counter(struct store *store, const char *name, uint64_t *value);

#endif
