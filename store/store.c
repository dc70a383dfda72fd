/* A store's life: opening it, its state, and closing it. */
#include "store/store.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "store/header.h"
#include "store/replay.h"

static_assert(COUNTER_COUNT <= COUNT_OF(((struct activity *)0)->counters), "format");

static int create_and_open(struct medium *medium, const char *path, const char *identity,
                           uint64_t capacity)
{
    medium_close(medium);
    int status = header_create(path, identity, capacity);
    return status ? status : medium_open(medium, path, true);
}

static int open_medium(struct medium *medium, const char *path, const char *identity,
                       uint64_t capacity, enum store_mode mode)
{
    int status = medium_open(medium, path, mode != STORE_READ);
    if (status == CONCORDIA_NOT_FOUND && mode != STORE_READ)
        return create_and_open(medium, path, identity, capacity);
    if (status || mode == STORE_READ)
        return status;

    if (!header_has_magic(medium))
        return fail(CONCORDIA_INVALID, "%s is not a Concordia store, and is left as it is", path);
    if (mode != STORE_WRITE_FRESH)
        return CONCORDIA_OK;
    status = header_check_capacity(capacity);
    if (status)
        return status;
    if (unlink(path) != 0)
        return fail_errno("cannot replace the store %s", path);
    return create_and_open(medium, path, identity, capacity);
}

static int load(struct store *store, const char *identity)
{
    int status = header_read_superblock(&store->medium, &store->superblock);
    if (status)
        return status;
    if (identity && strcmp(identity, store->superblock.identity) != 0)
        return fail(CONCORDIA_IDENTITY, "the store %s has the identity \"%s\", not \"%s\"",
                    store->medium.path, store->superblock.identity, identity);
    status = space_init(&store->space, &store->superblock);
    if (!status)
        status = header_read_anchor(&store->medium, &store->superblock, &store->anchor);
    if (!status)
        status = replay_all(&store->journal, &store->anchor, &store->catalog, &store->sealed_tail);
    return status;
}

static void begin_writing(struct store *store)
{
    struct header *header = header_of(&store->medium);
    space_begin_writing(&store->space, header);
    store->tail = store->sealed_tail;
    store->writer = true;

    /* The last writer may have died between a commit record and its mark. We build on that epoch.
     */
    if (store->anchor.durable_records < store->tail.records) {
        store->anchor.durable_records = store->tail.records;
        header_write_anchor(&store->medium, &store->superblock, &store->anchor);
    }

    const struct commit_body *sealed = &store->catalog.sealed;
    uint64_t initial[COUNTER_COUNT] = {
        [COUNTER_OPENED_AT_NS] = clock_now(),   [COUNTER_OPENED_EPOCH] = sealed->epoch,
        [COUNTER_OPENED_STEP] = sealed->step,   [COUNTER_COMMITTED_STEP] = sealed->step,
        [COUNTER_SEALED_EPOCH] = sealed->epoch, [COUNTER_SEALED_STEP] = sealed->step};
    store->counters = header->activity.counters;
    for (size_t i = 0; i < COUNT_OF(header->activity.counters); i++)
        store->counters[i] = i < COUNTER_COUNT ? initial[i] : 0;
    header->activity.pause_request = header->activity.pause_answer = 0;
    store_set_opaque_reason(store, "");
    /* Last, since an observer takes the counters for ours from here on. */
    header->activity.pid = (uint64_t)getpid();
    store->created = header->activity.generation++ == 0;
}

int store_open(const char *path, const char *identity, uint64_t capacity, enum store_mode mode,
               struct store **opened)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return fail_memory();
    pthread_mutex_init(&store->catalog_lock, NULL);
    store->journal = (struct journal){&store->medium, &store->superblock, &store->space};
    store->counters = store->reader_counters;

    int status = open_medium(&store->medium, path, identity, capacity, mode);
    if (!status)
        status = load(store, identity);
    if (status) {
        store_close(store, true);
        return status;
    }
    if (mode != STORE_READ)
        begin_writing(store);
    *opened = store;
    return CONCORDIA_OK;
}

void store_close(struct store *store, bool quiet)
{
    if (!quiet)
        store->medium.base =
            NULL; /* left mapped, so that a late write lands where it was meant to */
    else if (store->writer)
        leases_end(&store->space.leases);
    catalog_clear(&store->catalog);
    space_destroy(&store->space);
    medium_close(&store->medium);
    free(store);
}

int store_check_catalog(const struct store *store)
{
    if (store->catalog_lost)
        return fail(CONCORDIA_SYSTEM, "the index of the store %s is lost; open it again",
                    store->medium.path);
    return CONCORDIA_OK;
}

void store_set_opaque_reason(struct store *store, const char *reason)
{
    snprintf(header_of(&store->medium)->activity.opaque_reason, OPAQUE_REASON_BYTES, "%s", reason);
}

int store_counter(struct store *store, const char *name, uint64_t *value)
{
    static const char *const names[] = {
#define X(id, name, meaning) name,
        STORE_COUNTERS(X)
#undef X
    };
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (strcmp(name, names[i]) == 0) {
            *value = store->counters[i];
            return CONCORDIA_OK;
        }
    return fail(CONCORDIA_NOT_FOUND, "there is no counter \"%s\"", name);
}
