/*
 * The log. Any thread may take grants, read and count; one thread at a time appends and seals.
 * An epoch is: fill some grants, store_append the changes that refer to them, store_end_epoch,
 * store_seal, and release the grants.
 *
 * Locks are taken in this order: the cleaner's `compacting` and `working`, journal_lock,
 * catalog_lock, the space's.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "store/catalog.h"
#include "store/cleaner.h"
#include "store/counters.h"
#include "store/journal.h"

/* The epochs that the next store_seal will seal together. */
struct batch {
    struct records records;
    struct grant *placed; /* the room into which staged payload has been written */
    size_t placed_count, placed_capacity;
    uint64_t epochs, payload_bytes, room_bytes;
    bool adds; /* anything, rather than only removing things */
};

struct store {
    struct medium medium;
    struct superblock superblock;
    bool writer;
    bool heir;             /* a follower that may become the writer */
    bool created;          /* we are its first writer */
    uint64_t next_history; /* for the epochs to come; 0 carries on the last one's */
    bool publishes;        /* its counters, by writing them out */

    /* Held to add to the journal. Either lock is enough to read the catalog, but for tenures. */
    pthread_mutex_t journal_lock;
    struct journal journal;
    struct anchor anchor;
    uint64_t durable_floor;
    uint64_t oldest_epoch;  /* that of the floor */
    uint64_t base_sequence; /* of the journal's first seal, if it has been rewritten */
    struct records outgoing;
    bool started; /* the journal has a start record of ours */
    bool mark_is_unwritten;

    pthread_mutex_t catalog_lock;
    struct catalog catalog;
    bool catalog_lost; /* it could not follow the journal, which ends this writer */

    struct space space;
    _Atomic uint64_t granted_bytes;
    struct batch batch; /* the sealing thread's own */
    struct cleaner cleaner;

    struct activity *activity; /* in the mapping, or else `unshared` */
    struct activity unshared, published;
    uint64_t published_at;
    pthread_mutex_t reason_lock;
};

/* ---- store.c ---- */

enum store_mode {
    STORE_READ,
    STORE_FOLLOW,   /* for store/follow/follower.h */
    STORE_MAINTAIN, /* as a writer, if it exists */
    STORE_WRITE,
    STORE_WRITE_FRESH
};

struct store_request {
    const char *path;
    enum store_mode mode;
    const char *identity; /* NULL matches any, where the store is not to be created */
    uint64_t capacity;    /* of a new store; 0 picks one */
    uint64_t epoch;       /* for a reader; 0 is the newest */
    uint64_t keep;    /* for a writer: as floor_keep, or the oldest if that is later; 0 is none */
    uint64_t hold_ms; /* for a writer: how long readers may keep room from it */
    bool overwrite;   /* a device that holds something else */
    bool unannounced; /* for a writer: the caller will call activity_begin */

    const struct medium *medium; /* one that is open already, in place of the path's */
};

/* A writer has no cleaner's thread until cleaner_start. */
int store_open(const struct store_request *request, struct store **store);

/* Only the first half of that: the medium and the header. */
int store_attach(const struct store_request *request, struct store **store);

/* The other half for a writer, once the catalog and the journal's end are known. */
int store_begin_writing(struct store *store, const struct store_request *request);

static inline bool store_may_write(const struct store *store)
{
    return store->writer || store->heir;
}

/* Unless `quiet`, a device may still write into our grants, so leases and mapping stay. */
void store_close(struct store *store, bool quiet);

/* Fails if the catalog is lost. With either lock. */
int store_check_catalog(const struct store *store);

/* For a reader that has found damage: CONCORDIA_EXPIRED if the writer has only moved on. */
int store_check_expiry(struct store *store, uint64_t sequence, bool of_journal);

int store_fail_forgotten(const struct store *store, uint64_t epoch);

/* ---- load.c ---- */

/* Applies groups while their seals are no later than these, and takes over the journal. */
int store_load(struct store *store, uint64_t last_epoch, uint64_t last_sequence);

/* That no segment of this journal holds live payload too. */
int store_check_disjoint(const struct store *store, const struct chain *chain);

/* Starts handing out the room that neither the catalog nor the history above the floor needs. */
int store_offer_space(struct store *store);

/* For a writer with no cleaner's thread and no grants: gives up the epochs after `epoch`. */
int store_roll_back(struct store *store, uint64_t epoch);

/* ---- grants.c ---- */

/* About the largest grant possible. */
uint64_t store_room(struct store *store);

/* Grants at least `least` bytes, and up to `most`. It never waits for a disk or the cleaner. */
int store_grant(struct store *store, uint64_t least, uint64_t most, struct grant *grant);

/* Takes back all but the first `used` bytes. At most once, when nobody writes beyond those. */
void store_trim(struct store *store, struct grant *grant, uint64_t used);

/* Once its epoch is sealed or void. If a device may yet write to it, it is not `settled`. */
void store_release(struct store *store, struct grant *grant, bool settled);

/* Takes back the room of epochs that failed. With `settled`, no device can be writing to it. */
void store_recover_room(struct store *store, bool settled);

/* The memory at a position of a grant, and how many bytes from there are contiguous. */
unsigned char *store_payload(const struct store *store, const struct grant *grant,
                             uint64_t position, uint64_t *contiguous);

/* A grant of segments, for which history is given up if need be. Without the journal's lock. */
int store_place(struct store *store, enum claim claim, uint64_t least, uint64_t most,
                struct grant *grant);

/* ---- append.c ---- */

/* `length` object bytes from `offset`, which lie at `position` in a grant. */
struct store_run {
    uint64_t offset, position, length;
};

struct store_change {
    enum record_type type; /* write, truncate, drop or cache */
    const char *name;
    uint64_t value; /* a truncate's size, or whether the object is now cache */
    const struct grant *grant;
    const struct store_run *runs;
    size_t run_count;
};

/* Writes and checksums an epoch's payload. After a failure the batch is as it was. */
int store_append(struct store *store, const struct store_change *changes, size_t count);
void store_end_epoch(struct store *store, uint64_t step);

/* Seals every epoch that has been ended, or none. After a failed write, nobody knows which. */
int store_seal(struct store *store);

/* ---- seal.c. With the journal's lock, and the payload durable. ---- */

/* A seal in `changes` has only a step, and an epoch of 1 unless it ends an amendment. */
int seal_records(struct store *store, const struct records *changes, enum claim claim);

/* Adds the seal. */
int seal_amendment(struct store *store, struct records *changes);

/* Sends the durable mark, if it has moved. */
void seal_write_mark(struct store *store);

/* Makes the anchor durable as it stands. */
int store_persist_anchor(struct store *store);

/* Tells the space and the counters what the catalog now needs. */
void seal_take_stock(struct store *store);

/* ---- read.c ---- */

struct concordia_point store_sealed(struct store *store);

struct object_facts {
    uint64_t size;
    uint64_t live_bytes; /* its size, less its holes */
    bool is_cache;
};

/* All zero after a failure. */
int store_stat(struct store *store, const char *name, struct object_facts *facts);

/* Whether the byte at `offset` has been written, and is not in a hole. */
bool store_holds(struct store *store, const char *name, uint64_t offset);

/* Hands over the verified bytes in a range, in order, skipping holes. A failure stops the read. */
typedef int store_reader(void *context, uint64_t offset, const void *bytes, uint64_t length);
int store_read(struct store *store, const char *name, uint64_t offset, uint64_t length,
               store_reader *reader, void *context);

/* The same in steps, for one who fetches the pieces itself. A copy of a cursor looks ahead. */
struct store_cursor {
    struct store *store;
    struct object *object;
    uint64_t offset, end;
};

/* After a success the catalog is locked, and a writer's bytes stay in place, until the end. */
int store_read_begin(struct store *store, const char *name, uint64_t offset, uint64_t length,
                     struct store_cursor *cursor);
bool store_read_next(struct store_cursor *cursor, struct extent *piece);
int store_read_end(struct store_cursor *cursor, int status);

struct store_listing {
    char *name;
    struct object_facts facts;
};

/* The objects, sorted by name. Free the listing whatever the outcome. */
int store_list(struct store *store, struct store_listing **listing, size_t *count);
void store_listing_free(struct store_listing *listing, size_t count);

/* Counts as a read of a cache object. */
void store_touch(struct store *store, const char *name);

/* Keeps a cache object from eviction until its unmarking is sealed, or the pins are taken out. */
int store_pin(struct store *store, const char *name);
void store_unpin_all(struct store *store);

uint64_t store_object_count(struct store *store);
uint64_t store_object_limit(const struct store *store);

/* ---- activity.c ---- */

/* Enters this process as the writer, with what it has counted so far. */
int activity_begin(struct store *store);

/* After a seal, with the journal's lock: sends a disk the mark and the counters, or leaves that. */
void activity_publish(struct store *store);

/* Without the lock: sends them, and waits until other processes can see them. */
void store_publish(struct store *store);

static inline void store_count(struct store *store, enum counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&store->activity->counters[counter], amount, memory_order_release);
}

static inline void store_set(struct store *store, enum counter counter, uint64_t value)
{
    atomic_store_explicit(&store->activity->counters[counter], value, memory_order_release);
}

/* The header, and the segments that the journal and the newest epoch occupy. */
static inline uint64_t store_used_bytes(const struct store *store)
{
    return segment_offset(&store->superblock,
                          store->catalog.usage.occupied + store->journal.chain.count);
}

/* For `ckptctl status`. */
void store_set_opaque_reason(struct store *store, const char *reason);

int store_counter(struct store *store, const char *name, uint64_t *value);

#endif
