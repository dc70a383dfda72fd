/*
 * Emptying segments, by copying what is live in them. The copying holds no lock, so epochs may
 * overwrite the bytes meanwhile; only what is then still in a victim takes its new place.
 */
#include "base/error.h"
#include "store/fetcher.h"
#include "store/packer.h"

#define SLICE_STEPS 4096 /* of the search, between which the program can have the catalog */
#define BATCH_BYTES (8 * MIB)
#define BATCH_RECORD_BYTES (256 * KIB)

struct mover {
    struct store *store;
    bool *is_victim;
    bool moved;
    int damage; /* the status of the last extent that failed its checksum, whose message stands */

    /* Where the search of the catalog goes on. */
    char name[CONCORDIA_NAME_MAX + 1];
    uint64_t offset;
    bool searched;

    struct records found, copied, changes;
    uint64_t found_bytes;

    struct packer packer;
    struct joiner joiner;
};

uint64_t move_break_even(const struct store *store)
{
    uint64_t size = segment_bytes(&store->superblock);
    return size - size / 16 - 2 * store->medium.sector;
}

static int compare_keys(const void *a, const void *b)
{
    const struct ranked_segment *first = a, *second = b;
    return (first->key > second->key) - (first->key < second->key);
}

static size_t rank_victims(struct store *store, struct move_order order)
{
    size_t count = 0;
    uint64_t size = segment_bytes(&store->superblock);
    for (uint32_t number = 0; number < store->superblock.segment_count; number++) {
        uint64_t live = store->catalog.usage.segments[number].live_bytes;
        struct segment state;
        if (live == 0 || (live > order.fullest && !order.condemned) ||
            !space_is_idle(&store->space, number, &state) || state.damaged)
            continue;
        uint64_t unfilled = state.is_tail ? size - state.filled : 0;
        if (order.condemned ? state.condemned : live + unfilled <= order.fullest)
            store->cleaner.ranking[count++] = (struct ranked_segment){live + unfilled, number};
    }
    qsort(store->cleaner.ranking, count, sizeof(struct ranked_segment), compare_keys);
    return count;
}

/* The emptiest first, and no more than half of the free room takes: epochs need the rest. */
static size_t seize_victims(struct mover *mover, struct move_order order)
{
    struct store *store = mover->store;
    const struct ranked_segment *ranking = store->cleaner.ranking;
    uint64_t size = segment_bytes(&store->superblock), cost = 0, gain = 0;
    uint64_t budget = space_room(&store->space, CLAIM_CLEANING).ready / 2;
    size_t seized = 0;
    pthread_mutex_lock(&store->journal_lock);
    size_t count = store->catalog_lost ? 0 : rank_victims(store, order);
    for (size_t i = 0; i < count && gain < order.gain; i++) {
        if (seized > 0 && cost + ranking[i].key > budget)
            break;
        if (!space_seize(&store->space, ranking[i].segment))
            continue;
        mover->is_victim[ranking[i].segment] = true;
        cost += ranking[i].key;
        gain += size - min_u64(size, ranking[i].key);
        seized++;
    }
    pthread_mutex_unlock(&store->journal_lock);
    return seized;
}

static bool in_victim(const struct mover *mover, const struct extent *extent)
{
    return mover->is_victim[segment_at(&mover->store->superblock, extent->arena_offset)];
}

static bool batch_is_full(const struct mover *mover)
{
    uint64_t records_max =
        min_u64(BATCH_RECORD_BYTES, segment_bytes(&mover->store->superblock) / 2);
    return mover->found_bytes >= BATCH_BYTES || mover->found.length >= records_max;
}

/* The catalog changes between slices. What the search then misses stays for the next pass. */
static void search_slice(struct mover *mover)
{
    struct store *store = mover->store;
    pthread_mutex_lock(&store->catalog_lock);
    const struct object *object = store->catalog_lost ? NULL
                                  : *mover->name      ? catalog_find(&store->catalog, mover->name)
                                                      : catalog_next(&store->catalog, NULL);
    for (int step = 0; object && step < SLICE_STEPS && !batch_is_full(mover); step++) {
        const struct extent *extent = extents_find(&object->extents, mover->offset);
        mover->offset = extent ? extent_end(extent) : 0;
        if (!extent) {
            object = catalog_next(&store->catalog, object);
        } else if (in_victim(mover, extent)) {
            records_add_extent(&mover->found, object->name, extent);
            mover->found_bytes += extent_end(extent) - extent_start(extent);
        }
    }
    mover->searched = !object;
    if (object)
        memcpy(mover->name, object->name, strlen(object->name) + 1);
    pthread_mutex_unlock(&store->catalog_lock);
}

/* Damage stays where it is, under its old checksum, for a read to report. */
static int copy_extent(struct mover *mover, struct fetcher *fetcher, const struct record *record,
                       const struct extent *extent)
{
    const unsigned char *bytes;
    int status = fetcher_get(fetcher, record->name, extent, &bytes);
    if (status == CONCORDIA_DAMAGED) {
        struct store *store = mover->store;
        space_note_damage(&store->space,
                          (uint32_t)segment_at(&store->superblock, extent->arena_offset));
        mover->damage = status;
        return CONCORDIA_OK;
    }
    if (status)
        return status;

    joiner_put(&mover->joiner, record->name, extent_start(extent), bytes,
               extent_end(extent) - extent_start(extent));
    return CONCORDIA_OK;
}

static int copy_found(struct mover *mover)
{
    struct fetcher fetcher = {.store = mover->store};
    struct record record;
    const struct extent *extents;
    int status = CONCORDIA_OK;
    for (size_t at = 0; !status && records_next(&mover->found, &at, &record);)
        for (size_t i = 0, count = record_extents(&record, &extents); i < count && !status; i++)
            status = copy_extent(mover, &fetcher, &record, &extents[i]);
    joiner_flush(&mover->joiner);
    packer_end(&mover->packer);
    fetcher_free(&fetcher);
    return status ? status : records_check(&mover->copied);
}

static void add_part(struct mover *mover, const char *name, const struct extent *copy,
                     uint64_t start, uint64_t end)
{
    if (start == end)
        return;
    struct extent part = extent_part(*copy, start, end);
    records_add_extent(&mover->changes, name, &part);
}

/* Nothing new is written into a victim, so what the catalog still has there is what was copied. */
static void add_surviving_parts(struct mover *mover, const struct object *object,
                                const struct extent *copy)
{
    uint64_t start = 0, end = 0;
    FOR_EACH_EXTENT (extent, object, extent_start(copy)) {
        if (extent_start(extent) >= extent_end(copy))
            break;
        if (!in_victim(mover, extent))
            continue;
        if (extent_start(extent) != end) {
            add_part(mover, object->name, copy, start, end);
            start = extent_start(extent);
        }
        end = extent_end(extent);
    }
    add_part(mover, object->name, copy, start, end);
}

static int seal_copies(struct mover *mover)
{
    struct store *store = mover->store;
    struct record record;
    const struct extent *extents;
    pthread_mutex_lock(&store->journal_lock);
    int status = store_check_catalog(store);
    pthread_mutex_lock(&store->catalog_lock);
    for (size_t at = 0; !status && records_next(&mover->copied, &at, &record);) {
        const struct object *object = catalog_find(&store->catalog, record.name);
        if (!object || object->tenure == TENURE_EVICTED)
            continue;
        for (size_t i = 0, count = record_extents(&record, &extents); i < count; i++)
            add_surviving_parts(mover, object, &extents[i]);
    }
    pthread_mutex_unlock(&store->catalog_lock);
    if (!status)
        status = seal_amendment(store, &mover->changes);
    pthread_mutex_unlock(&store->journal_lock);
    return status;
}

static int move_batch(struct mover *mover)
{
    struct store *store = mover->store;
    int status = records_check(&mover->found);
    if (!status)
        status = packer_begin(&mover->packer, store, CLAIM_CLEANING, mover->found_bytes);
    if (status)
        return status;
    status = copy_found(mover);
    store_count(store, COUNTER_WRITTEN_BYTES, mover->packer.grant.bytes);
    store_count(store, COUNTER_MOVED_BYTES, mover->packer.position);
    if (!status)
        status = medium_barrier(&store->medium);
    if (!status && mover->copied.length > 0) {
        status = seal_copies(mover);
        mover->moved |= !status;
    }
    space_release(&store->space, &mover->packer.grant, true);
    records_reset(&mover->found);
    records_reset(&mover->copied);
    records_reset(&mover->changes);
    mover->found_bytes = 0;
    return status;
}

static int empty_victims(struct mover *mover)
{
    int status = CONCORDIA_OK;
    while (!status && !mover->searched && !mover->store->cleaner.stopping) {
        search_slice(mover);
        if (batch_is_full(mover) || (mover->searched && mover->found_bytes > 0))
            status = move_batch(mover);
    }
    for (uint32_t number = 0; number < mover->store->superblock.segment_count; number++)
        if (mover->is_victim[number])
            space_let_go(&mover->store->space, number);
    return status ? status : mover->damage;
}

int move_segments(struct store *store, struct move_order order, bool *moved)
{
    struct mover *mover = calloc(1, sizeof *mover);
    bool *is_victim = calloc(store->superblock.segment_count, sizeof *is_victim);
    int status = mover && is_victim ? CONCORDIA_OK : fail_memory();
    *moved = false;
    if (!status) {
        mover->store = store;
        mover->is_victim = is_victim;
        mover->joiner.packer = &mover->packer;
        mover->joiner.records = &mover->copied;
        if (seize_victims(mover, order) > 0)
            status = empty_victims(mover);
        *moved = mover->moved;
        records_free(&mover->found);
        records_free(&mover->copied);
        records_free(&mover->changes);
    }
    free(is_victim);
    free(mover);
    return status;
}
