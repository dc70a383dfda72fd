/* Rebuilding a store's catalog and its free space from the journal. */
#include <inttypes.h>

#include "base/error.h"
#include "store/store.h"

int store_check_disjoint(const struct store *store, const struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++)
        if (store->catalog.usage.segments[chain->segments[i]].live_bytes > 0)
            return fail(CONCORDIA_DAMAGED,
                        "the store %s is damaged: segment %" PRIu32 " is both journal and payload",
                        store->medium.path, chain->segments[i]);
    return CONCORDIA_OK;
}

static int apply_groups(struct store *store, struct journal_reader *reader, uint64_t last_epoch,
                        uint64_t last_sequence)
{
    int status = CONCORDIA_OK;
    for (bool first = true; !status && reader_next(reader); first = false) {
        const struct seal *seal = &reader->seal;
        if (first && store->anchor.journal_seed != store->superblock.store_id)
            store->base_sequence = seal->sequence;
        if (store->oldest_epoch == 0 && seal->sequence >= store->anchor.floor)
            store->oldest_epoch = seal->epoch;
        if (seal->epoch <= last_epoch && seal->sequence <= last_sequence)
            status = catalog_apply(&store->catalog, &reader->group, store->medium.path);
    }
    return status;
}

int store_load(struct store *store, uint64_t last_epoch, uint64_t last_sequence)
{
    struct journal_reader reader;
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    int status = apply_groups(store, &reader, last_epoch, last_sequence);

    /* Damage that lies beyond what was asked for is no concern of this load. */
    bool reached = reader.seal.epoch >= last_epoch || reader.seal.sequence >= last_sequence;
    if (!status && (!reached || reader.status == CONCORDIA_SYSTEM))
        status = reader_check(&reader, store->anchor.durable);
    if (!status && !reached)
        status = store_check_disjoint(store, &reader.chain);
    store->journal.chain = reader.chain;
    reader.chain.segments = NULL;
    reader_free(&reader);
    return status;
}

int store_offer_space(struct store *store)
{
    struct space *space = &store->space;
    int status = space_init(space, &store->superblock, store->medium.sector);
    if (!status)
        status = cleaner_prepare(store);
    if (status)
        return status;
    if (store->medium.base)
        leases_begin(&space->leases, (struct header *)store->medium.base);
    const struct chain *chain = &store->journal.chain;
    journal_begin(&store->journal, &store->medium, space, *chain);

    for (size_t i = 0; i < chain->count; i++) {
        space_note_journal(space, chain->segments[i]);
        store->catalog.usage.segments[chain->segments[i]] = (struct segment_usage){0};
    }
    for (uint32_t number = 0; number < store->superblock.segment_count; number++) {
        struct segment_usage *usage = &store->catalog.usage.segments[number];
        if (usage->live_bytes == 0 && usage->emptied_sequence <= store->anchor.floor)
            *usage = (struct segment_usage){0};
        space_offer(space, number, usage->end);
    }
    seal_take_stock(store);
    return CONCORDIA_OK;
}

static int load_again(struct store *store)
{
    leases_end(&store->space.leases);
    space_destroy(&store->space);
    store->space = (struct space){0};
    free(store->journal.chain.segments);
    store->journal.chain.segments = NULL;
    catalog_free(&store->catalog);
    int status = catalog_init(&store->catalog, &store->superblock);
    if (!status)
        status = store_load(store, UINT64_MAX, UINT64_MAX);
    if (!status)
        status = store_offer_space(store);
    store->catalog_lost = status != CONCORDIA_OK;
    return status;
}

int store_roll_back(struct store *store, uint64_t epoch)
{
    uint64_t newest = store->catalog.sealed.epoch;
    int status = store_check_catalog(store);
    if (status || epoch == newest)
        return status;
    status = floor_keep(store, epoch ? epoch : UINT64_MAX);
    /* A store that has just been opened has freed none of the room that history took. */
    pthread_mutex_lock(&store->journal_lock);
    if (!status)
        status = reclaim_room(store, CLAIM_REWRITING, 2 * store->journal.chain.bytes);
    pthread_mutex_unlock(&store->journal_lock);
    if (!status)
        status = rewrite_back(store, epoch);
    if (status)
        return status;
    store_count(store, COUNTER_ROLLED_BACK, newest - epoch);
    return load_again(store);
}
