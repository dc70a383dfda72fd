/*
 * Replacing the journal by a shorter one: a base, which is the whole state at one seal, and then
 * the groups that followed it. The old journal is read as any reader would, so epochs go on being
 * sealed until the last moment. One anchor then switches over.
 */
#include "base/error.h"
#include "base/hash.h"
#include "store/header.h"
#include "store/store.h"

#define CHUNK_BYTES (256 * KIB)

struct rewrite {
    struct store *store;
    struct journal journal;
    uint64_t first_seed;
    struct seal base;
    struct records records;
};

static int begin(struct rewrite *rewrite, struct store *store)
{
    *rewrite = (struct rewrite){.store = store};
    struct chain chain = {.segments = malloc(sizeof *chain.segments), .count = 1, .capacity = 1};
    int status = chain.segments ? random_fill(&chain.seed, sizeof chain.seed) : fail_memory();
    if (!status)
        status = space_take_journal(&store->space, CLAIM_REWRITING, 1, chain.segments);
    if (status) {
        free(chain.segments);
        return status;
    }
    rewrite->first_seed = chain.seed;
    journal_begin(&rewrite->journal, &store->medium, &store->space, chain);
    return CONCORDIA_OK;
}

/* Gives up whichever journal it has by now: the old one, or the new one after a failure. */
static int end(struct rewrite *rewrite, int status)
{
    struct chain *chain = &rewrite->journal.chain;
    if (!rewrite->store->medium.error) /* or the anchors may name either */
        space_return_journal(&rewrite->store->space, chain->segments, chain->count);
    free(chain->segments);
    records_free(&rewrite->records);
    return status;
}

static int write_out(struct rewrite *rewrite, bool finish)
{
    int status = journal_append(&rewrite->journal, &rewrite->records, CLAIM_REWRITING, finish);
    records_reset(&rewrite->records);
    return status;
}

static int write_if_many(struct rewrite *rewrite)
{
    return rewrite->records.length >= CHUNK_BYTES ? write_out(rewrite, false) : CONCORDIA_OK;
}

static int add_object(struct rewrite *rewrite, const struct object *object)
{
    uint64_t end = 0;
    FOR_EACH_EXTENT (extent, object, 0) {
        records_add_extent(&rewrite->records, object->name, extent);
        end = extent_end(extent);
        int status = write_if_many(rewrite);
        if (status)
            return status;
    }
    if (end == 0 || end != object->size)
        records_add_value(&rewrite->records, RECORD_TRUNCATE, object->name, object->size);
    if (object->tenure != TENURE_KEPT)
        records_add_value(&rewrite->records, RECORD_CACHE, object->name, 1);
    return write_if_many(rewrite);
}

static int add_base(struct rewrite *rewrite, const struct catalog *catalog, const struct seal *seal)
{
    int status = CONCORDIA_OK;
    const struct object *object = NULL;
    while (!status && (object = catalog_next(catalog, object)))
        if (object->tenure == TENURE_KEPT)
            status = add_object(rewrite, object);
    for (object = TAILQ_FIRST(&catalog->cache); !status && object;
         object = TAILQ_NEXT(object, queue))
        status = add_object(rewrite, object);
    if (seal->sequence > 0)
        records_add(&rewrite->records, RECORD_SEAL, NULL, seal, sizeof *seal);
    rewrite->base = *seal;
    return status;
}

/* With the journal's lock. Both anchors leave the old journal before its room is used again. */
static int switch_over(struct rewrite *rewrite, struct seal last)
{
    struct store *store = rewrite->store;
    last.sequence++;
    records_add(&rewrite->records, RECORD_SEAL, NULL, &last, sizeof last);
    int status = write_out(rewrite, true);
    if (!status && !floor_raise(store, rewrite->base.sequence, rewrite->base.epoch))
        status = fail(CONCORDIA_FULL, "the floor has been held back meanwhile");
    if (status)
        return status;

    struct anchor *anchor = &store->anchor;
    anchor->journal_segment = rewrite->journal.chain.segments[0];
    anchor->journal_seed = rewrite->first_seed;
    anchor->durable = last.sequence;
    anchor->durable_epoch = last.epoch;
    store_persist_anchor(store);
    header_write_anchor(&store->medium, &store->superblock, anchor);
    status = medium_barrier(&store->medium);

    struct journal old = store->journal;
    store->journal = rewrite->journal;
    rewrite->journal = old;
    store->base_sequence = rewrite->base.sequence;
    store->started = true;
    store->cleaner.rewritten_bytes = store->journal.chain.bytes;
    pthread_mutex_lock(&store->catalog_lock);
    store->catalog.sealed = last;
    pthread_mutex_unlock(&store->catalog_lock);
    store_count(store, COUNTER_JOURNAL_REWRITES, 1);
    store_count(store, COUNTER_WRITTEN_BYTES, store->journal.chain.bytes);
    seal_take_stock(store);
    return status;
}

/* The last seal that the base may take in. */
struct reach {
    uint64_t floor, limit, epoch, bytes;
};

static bool precedes(const struct journal_reader *reader, const struct reach *reach)
{
    const struct seal *seal = &reader->seal;
    return seal->sequence <= reach->floor ||
           (seal->sequence <= reach->limit && seal->epoch <= reach->epoch &&
            reader->chain.bytes <= reach->bytes);
}

static int copy_group(struct rewrite *rewrite, const struct journal_reader *reader)
{
    records_copy(&rewrite->records, reader->group.bytes, reader->group.length);
    return write_if_many(rewrite);
}

static int copy_rest(struct rewrite *rewrite, struct journal_reader *reader, uint64_t newest)
{
    int status = CONCORDIA_OK;
    while (!status && reader->seal.sequence < newest && reader_next(reader))
        status = copy_group(rewrite, reader);
    return status ? status : reader_check(reader, newest);
}

static int copy_journal(struct rewrite *rewrite, struct journal_reader *reader,
                        const struct reach *reach, uint64_t newest)
{
    struct store *store = rewrite->store;
    struct catalog base;
    int status = catalog_init(&base, &store->superblock);
    while (!status && reader->seal.sequence < newest && reader_next(reader) &&
           precedes(reader, reach))
        status = catalog_apply(&base, &reader->group, store->medium.path);
    if (!status)
        status = add_base(rewrite, &base, &base.sealed);
    if (!status && reader->seal.sequence > base.sealed.sequence)
        status = copy_group(rewrite, reader);
    catalog_free(&base);
    return status ? status : copy_rest(rewrite, reader, newest);
}

static int rewrite_from_journal(struct store *store, uint64_t limit, uint64_t history_bytes)
{
    struct rewrite rewrite;
    int status = begin(&rewrite, store);
    if (status)
        return status;
    struct journal_reader reader;
    const struct chain *chain = &store->journal.chain;
    pthread_mutex_lock(&store->journal_lock);
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    reader_stop_at(&reader, chain);
    struct reach reach = {store->anchor.floor, limit, store->cleaner.kept_epoch,
                          chain->bytes - min_u64(chain->bytes, history_bytes)};
    uint64_t newest = store->catalog.sealed.sequence;
    pthread_mutex_unlock(&store->journal_lock);

    status = copy_journal(&rewrite, &reader, &reach, newest);
    if (!status)
        status = medium_barrier(&store->medium); /* the bulk, while nobody waits */

    pthread_mutex_lock(&store->journal_lock);
    reader_stop_at(&reader, chain);
    if (!status)
        status = store_check_catalog(store);
    if (!status)
        status = copy_rest(&rewrite, &reader, store->catalog.sealed.sequence);
    if (!status)
        status = switch_over(&rewrite, store->catalog.sealed);
    if (status) /* so that it is not tried again at once */
        store->cleaner.rewritten_bytes = chain->bytes;
    pthread_mutex_unlock(&store->journal_lock);
    reader_free(&reader);
    return end(&rewrite, status);
}

/* Every epoch sealed behind damage would be lost with it, but our catalog is still whole. */
static int heal(struct store *store)
{
    notice("%s; writing the journal anew, without its history", error_message());
    store_count(store, COUNTER_CLEANER_ERRORS, 1);
    int status = rewrite_as(store, &store->catalog.sealed);
    if (status) {
        pthread_mutex_lock(&store->journal_lock);
        pthread_mutex_lock(&store->catalog_lock);
        store->catalog_lost = true;
        pthread_mutex_unlock(&store->catalog_lock);
        pthread_mutex_unlock(&store->journal_lock);
    }
    return status;
}

int rewrite_journal(struct store *store, uint64_t limit, uint64_t history_bytes)
{
    int status = rewrite_from_journal(store, limit, history_bytes);
    return status == CONCORDIA_DAMAGED ? heal(store) : status;
}

int rewrite_for_room(struct store *store)
{
    pthread_mutex_lock(&store->journal_lock);
    uint64_t limit = floor_limit(store, true);
    pthread_mutex_unlock(&store->journal_lock);
    return rewrite_journal(store, limit, 0);
}

int rewrite_in_full(struct store *store)
{
    int status = rewrite_journal(store, 0, 0);
    return status == CONCORDIA_FULL ? rewrite_for_room(store) : status;
}

int rewrite_as(struct store *store, const struct seal *seal)
{
    struct rewrite rewrite;
    int status = begin(&rewrite, store);
    if (status)
        return status;
    pthread_mutex_lock(&store->journal_lock);
    pthread_mutex_lock(&store->cleaner.lock);
    store->cleaner.kept_epoch = max_u64(store->cleaner.kept_epoch, seal->epoch);
    pthread_mutex_unlock(&store->cleaner.lock);
    pthread_mutex_lock(&store->catalog_lock);
    status = store_check_catalog(store);
    if (!status)
        status = add_base(&rewrite, &store->catalog, seal);
    pthread_mutex_unlock(&store->catalog_lock);
    if (!status)
        status = switch_over(&rewrite, *seal);
    pthread_mutex_unlock(&store->journal_lock);
    return end(&rewrite, status);
}

static int add_earlier_base(struct rewrite *rewrite, uint64_t epoch, struct seal *seal)
{
    struct store *store = rewrite->store;
    struct journal_reader reader;
    struct catalog base;
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    int status = catalog_init(&base, &store->superblock);
    while (!status && epoch > 0 && reader_next(&reader) && reader.seal.epoch <= epoch)
        status = catalog_apply(&base, &reader.group, store->medium.path);
    if (!status && epoch > 0 && reader.seal.epoch <= epoch)
        status = reader_check(&reader, store->catalog.sealed.sequence);
    *seal = base.sealed;
    seal->sequence = store->catalog.sealed.sequence + 1;
    if (!status)
        status = add_base(rewrite, &base, seal);
    catalog_free(&base);
    reader_free(&reader);
    return status;
}

/* The room comes from the newest state's, so a crash before the switch leaves every epoch whole. */
int rewrite_back(struct store *store, uint64_t epoch)
{
    struct rewrite rewrite;
    struct seal seal;
    int status = begin(&rewrite, store);
    if (status)
        return status;
    pthread_mutex_lock(&store->journal_lock);
    status = add_earlier_base(&rewrite, epoch, &seal);
    if (!status)
        status = switch_over(&rewrite, seal);
    pthread_mutex_unlock(&store->journal_lock);
    return end(&rewrite, status);
}
