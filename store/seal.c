/* The one way in which changes take effect: an epoch's, and the cleaner's. */
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "store/header.h"
#include "store/store.h"

/* Logs the evictions and the uses of cache objects that only the catalog knows of so far. */
static void add_cache_news(struct store *store, bool with_uses)
{
    struct catalog *catalog = &store->catalog;
    struct object *object, *first_read = NULL;
    pthread_mutex_lock(&store->catalog_lock);
    TAILQ_FOREACH (object, &catalog->evicted, queue)
        records_add(&store->outgoing, RECORD_DROP, object->name, NULL, 0);
    for (object = TAILQ_LAST(&catalog->cache, object_queue);
         with_uses && object && object->tenure != TENURE_CACHE;
         object = TAILQ_PREV(object, object_queue, queue))
        first_read = object;
    for (object = first_read; object; object = TAILQ_NEXT(object, queue))
        if (object->tenure == TENURE_READ)
            records_add_value(&store->outgoing, RECORD_CACHE, object->name, 1);
    pthread_mutex_unlock(&store->catalog_lock);
}

/* Returns the last seal. */
static struct seal number_seals(const struct records *records, struct seal last, uint64_t history)
{
    for (size_t at = 0; at < records->length; at += record_at(records, at)->length) {
        if (record_at(records, at)->type != RECORD_SEAL)
            continue;
        struct seal *seal = (struct seal *)(record_at(records, at) + 1);
        last.sequence++;
        if (seal->epoch)
            last = (struct seal){last.sequence, last.epoch + 1, seal->step,
                                 history ? history : last.history,
                                 seal->wall_ns ? seal->wall_ns : clock_wall()};
        *seal = last;
    }
    return last;
}

static int gather(struct store *store, const struct records *changes, enum claim claim)
{
    uint64_t nonce = 0;
    int status = store->started ? CONCORDIA_OK : random_fill(&nonce, sizeof nonce);
    if (!status)
        status = records_check(changes);
    if (status)
        return status;
    if (!store->started)
        records_add(&store->outgoing, RECORD_START, NULL, &nonce, sizeof nonce);
    add_cache_news(store, claim == CLAIM_EPOCH);
    records_copy(&store->outgoing, changes->bytes, changes->length);
    return CONCORDIA_OK;
}

static int write_outgoing(struct store *store, enum claim claim)
{
    uint64_t before = store->journal.chain.bytes, length = store->outgoing.length;
    /* The reserve must be enough for the catalog that these records leave. */
    if (claim == CLAIM_EPOCH)
        space_note_catalog(&store->space, store->catalog.usage.occupied,
                           catalog_index_bytes(&store->catalog) +
                               catalog_index_growth(&store->outgoing));
    int status = journal_append(&store->journal, &store->outgoing, claim, true);
    if (status == CONCORDIA_FULL) {
        status =
            reclaim_room(store, claim, length + length / 8 + 2 * segment_bytes(&store->superblock));
        if (!status)
            status = journal_append(&store->journal, &store->outgoing, claim, true);
    }
    store_count(store, COUNTER_WRITTEN_BYTES, store->journal.chain.bytes - before);
    return status ? status : medium_barrier(&store->medium);
}

void seal_take_stock(struct store *store)
{
    const struct usage *usage = &store->catalog.usage;
    space_note_catalog(&store->space, usage->occupied, catalog_index_bytes(&store->catalog));
    store_set(store, COUNTER_USED_BYTES, store_used_bytes(store));
    store_set(store, COUNTER_LIVE_BYTES, usage->live_bytes);
    store_set(store, COUNTER_BARRIERS, store->medium.barriers);
    store_set(store, COUNTER_URING_WRITES, store->medium.uring_writes);
}

/* The seal's barrier has made the other anchor durable. */
void seal_write_mark(struct store *store)
{
    if (!store->mark_is_unwritten)
        return;
    header_write_anchor(&store->medium, &store->superblock, &store->anchor);
    medium_send(&store->medium);
    store->mark_is_unwritten = false;
}

static void take_effect(struct store *store, struct seal last)
{
    store->started = true;
    store->anchor.durable = last.sequence;
    store->anchor.durable_epoch = last.epoch;
    store->mark_is_unwritten = true;
    if (store->medium.base)
        seal_write_mark(store);

    /* The changes are sealed whether or not our own index can take them. */
    pthread_mutex_lock(&store->catalog_lock);
    store->catalog_lost = catalog_apply(&store->catalog, &store->outgoing, store->medium.path) != 0;
    store->catalog.sealed = last;
    pthread_mutex_unlock(&store->catalog_lock);
}

int seal_records(struct store *store, const struct records *changes, enum claim claim)
{
    int status = store_check_catalog(store);
    if (!status)
        status = medium_check(&store->medium);
    if (!status)
        status = gather(store, changes, claim);
    struct seal last = number_seals(&store->outgoing, store->catalog.sealed, store->next_history);
    if (!status)
        status = write_outgoing(store, claim);
    if (!status)
        take_effect(store, last);
    if (!store->catalog_lost)
        seal_take_stock(store);
    records_reset(&store->outgoing);
    return status;
}

int seal_amendment(struct store *store, struct records *changes)
{
    records_add(changes, RECORD_SEAL, NULL, &(struct seal){0}, sizeof(struct seal));
    return seal_records(store, changes, CLAIM_CLEANING);
}

int store_persist_anchor(struct store *store)
{
    medium_barrier(&store->medium); /* the other anchor, which is to stand if this one tears */
    header_write_anchor(&store->medium, &store->superblock, &store->anchor);
    store->mark_is_unwritten = false;
    store->durable_floor = store->anchor.floor;
    return medium_barrier(&store->medium);
}
