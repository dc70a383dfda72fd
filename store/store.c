/* A store's life: opening it, and closing it. */
#include "store/store.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/header.h"

/* A reader starts again if the writer replaces the journal under it. */
#define READ_TRIES 8

static int open_medium(struct medium *medium, const struct store_request *request)
{
    if (!request->medium)
        return medium_open(medium, request->path,
                           request->mode >= STORE_MAINTAIN ? MEDIUM_WRITE
                           : request->mode == STORE_FOLLOW ? MEDIUM_STAND_BY
                                                           : MEDIUM_READ);
    *medium = *request->medium;
    medium->path = strdup(request->path);
    return medium->path ? CONCORDIA_OK : fail_memory();
}

static int create_file(struct medium *medium, const struct store_request *request)
{
    medium_close(medium, false);
    int status = header_create_file(request->path, request->identity, request->capacity);
    return status ? status : open_medium(medium, request);
}

static int open_or_create(struct medium *medium, const struct store_request *request)
{
    int status = open_medium(medium, request);
    if (status == CONCORDIA_NOT_FOUND && request->mode >= STORE_WRITE)
        return create_file(medium, request);
    if (status || request->mode < STORE_WRITE)
        return status;

    status = header_check_magic(medium);
    bool foreign = status == CONCORDIA_NOT_FOUND;
    if (!foreign && (status || request->mode != STORE_WRITE_FRESH))
        return status;
    if (medium->traits.is_device)
        return header_create_on_device(medium, request->identity, request->capacity,
                                       request->overwrite);
    if (foreign)
        return fail(CONCORDIA_INVALID, "%s is not a Concordia store, and is left as it is",
                    request->path);
    status = header_check_capacity(request->capacity);
    if (!status)
        status = medium_remove(request->path);
    return status ? status : create_file(medium, request);
}

static int read_header(struct store *store, const struct store_request *request)
{
    int status = header_read_superblock(&store->medium, &store->superblock);
    if (status)
        return status;
    if (request->identity && strcmp(request->identity, store->superblock.identity) != 0)
        return fail(CONCORDIA_IDENTITY, "the store %s has the identity \"%s\", not \"%s\"",
                    request->path, store->superblock.identity, request->identity);
    status = header_read_anchors(&store->medium, &store->superblock, 1, &store->anchor);
    if (!status && request->mode == STORE_READ)
        hold_take(&store->medium, request->epoch ? store->anchor.floor : store->anchor.durable);
    return status ? status : catalog_init(&store->catalog, &store->superblock);
}

int store_attach(const struct store_request *request, struct store **attached)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return fail_memory();
    pthread_mutex_init(&store->journal_lock, NULL);
    pthread_mutex_init(&store->catalog_lock, NULL);
    pthread_mutex_init(&store->reason_lock, NULL);
    cleaner_init(&store->cleaner, request->hold_ms * NS_PER_MS);
    store->activity = &store->unshared;

    int status = open_or_create(&store->medium, request);
    if (!status)
        status = read_header(store, request);
    if (status)
        store_close(store, true);
    else
        *attached = store;
    return status;
}

int store_check_expiry(struct store *store, uint64_t sequence, bool of_journal)
{
    struct anchor now = store->anchor;
    struct superblock superblock = store->superblock;
    int status = medium_read(&store->medium, 0, &superblock, sizeof superblock);
    bool replaced = superblock.store_id != store->superblock.store_id;
    if (!status && !replaced)
        status = header_read_anchors(&store->medium, &store->superblock, 1, &now);
    if (replaced || now.floor > max_u64(sequence, store->anchor.floor) ||
        (of_journal && now.journal_seed != store->anchor.journal_seed))
        return fail(CONCORDIA_EXPIRED,
                    "the writer of %s has reused room that this reader still needed; read it "
                    "again, or give the writer a longer CONCORDIA_HOLD_MS",
                    store->medium.path);
    return status;
}

int store_fail_forgotten(const struct store *store, uint64_t epoch)
{
    return fail(CONCORDIA_EXPIRED,
                "the store %s no longer has epoch %" PRIu64 "; its oldest is %" PRIu64,
                store->medium.path, epoch, store->oldest_epoch);
}

static int check_epoch(const struct store *store, uint64_t epoch)
{
    const struct seal *sealed = &store->catalog.sealed;
    if (epoch == 0 || (sealed->epoch == epoch && sealed->sequence >= store->anchor.floor))
        return CONCORDIA_OK;
    if (epoch < store->oldest_epoch)
        return store_fail_forgotten(store, epoch);
    return fail(CONCORDIA_INVALID, "the store %s has no epoch %" PRIu64 "; its newest is %" PRIu64,
                store->medium.path, epoch, sealed->epoch);
}

static int begin_reading(struct store *store, const struct store_request *request)
{
    int status = store_load(store, request->epoch ? request->epoch : UINT64_MAX, UINT64_MAX);
    if (!status)
        hold_take(&store->medium, store->catalog.sealed.sequence);
    int expiry = store_check_expiry(store, store->catalog.sealed.sequence, true);
    return expiry ? expiry : status;
}

/* A killed writer's last records and anchor are visible, but may be no further than a cache. */
static int secure_inheritance(struct store *store)
{
    const struct chain *chain = &store->journal.chain;
    const struct seal *sealed = &store->catalog.sealed;
    for (size_t i = 0; i < chain->count && sealed->sequence > store->anchor.durable; i++)
        medium_flush(&store->medium, segment_offset(&store->superblock, chain->segments[i]),
                     i + 1 < chain->count ? segment_bytes(&store->superblock) : chain->offset);
    medium_flush(&store->medium, 0, offsetof(struct header, activity));
    store->anchor.durable = sealed->sequence;
    store->anchor.durable_epoch = sealed->epoch;
    return store_persist_anchor(store);
}

int store_begin_writing(struct store *store, const struct store_request *request)
{
    int status = secure_inheritance(store);
    if (!status)
        status = store_offer_space(store);
    if (!status && request->keep)
        status = floor_keep(store, max_u64(request->keep, store->oldest_epoch));
    /* Maintenance leaves the last program's counters for whoever wants to know how it ended. */
    if (!status && request->mode != STORE_MAINTAIN && !request->unannounced)
        status = activity_begin(store);
    store->writer = !status;
    /* It comes from another medium, and to go on here would write a sealed sector again. */
    if (!status && store->journal.chain.offset % store->medium.sector != 0)
        status = rewrite_in_full(store);
    return status;
}

static int begin_writing(struct store *store, const struct store_request *request)
{
    int status = store_load(store, UINT64_MAX, UINT64_MAX);
    return status ? status : store_begin_writing(store, request);
}

int store_open(const struct store_request *request, struct store **opened)
{
    for (int try = 1;; try++) {
        struct store *store;
        int status = store_attach(request, &store);
        if (status)
            return status;
        status = request->mode >= STORE_MAINTAIN ? begin_writing(store, request)
                                                 : begin_reading(store, request);
        bool overtaken = status == CONCORDIA_EXPIRED;
        if (!status)
            status = check_epoch(store, request->epoch);
        if (!status) {
            *opened = store;
            return CONCORDIA_OK;
        }
        store_close(store, true);
        if (!overtaken || try == READ_TRIES)
            return status;
    }
}

void store_close(struct store *store, bool quiet)
{
    cleaner_stop(store);
    if (store->writer && !store->medium.error) {
        store_publish(store);
        medium_barrier(&store->medium); /* for the mark; the epochs are durable already */
    }
    if (quiet)
        leases_end(&store->space.leases);
    if (store->medium.path)
        hold_drop(&store->medium);
    catalog_free(&store->catalog);
    space_destroy(&store->space);
    records_free(&store->outgoing);
    records_free(&store->batch.records);
    free(store->batch.placed);
    free(store->journal.chain.segments);
    medium_close(&store->medium, !quiet);
    free(store);
}

int store_check_catalog(const struct store *store)
{
    if (store->catalog_lost)
        return fail(CONCORDIA_SYSTEM, "the index of the store %s is lost; open it again",
                    store->medium.path);
    return CONCORDIA_OK;
}
