/* When to clean, and how. */
#include "store/store.h"

#define JOURNAL_SLACK_MIN (128 * KIB)
#define JOURNAL_SLACK_MAX (16 * MIB)

/* Room that the objects which cannot be evicted leave over. */
static uint64_t slack(const struct store *store, const struct room *room)
{
    uint64_t fixed = store->catalog.usage.live_bytes - store->catalog.cache_bytes;
    return room->usable - min_u64(room->usable, fixed);
}

/* Whatever is kept free makes the other segments fuller, and so dearer to clean. */
static uint64_t wanted_room(const struct store *store, const struct room *room)
{
    uint64_t demand = store->cleaner.demand, spare = slack(store, room);
    uint64_t for_epoch = demand + demand / 4 + segment_bytes(&store->superblock);
    return max_u64(min_u64(store->superblock.capacity / 8, spare / 2), min_u64(for_epoch, spare));
}

/* How much history the journal may hold, which is what opening costs beyond the live data. */
static uint64_t journal_slack(const struct store *store)
{
    return min_u64(max_u64(store->superblock.capacity / 16, JOURNAL_SLACK_MIN), JOURNAL_SLACK_MAX);
}

static bool is_overgrown(const struct store *store, uint64_t bytes, uint64_t needed)
{
    return bytes > 2 * needed + journal_slack(store);
}

static bool journal_is_overgrown(const struct store *store)
{
    return is_overgrown(store, store->journal.chain.bytes, catalog_index_bytes(&store->catalog));
}

/* The index's size is only a bound, so a store that is full also goes by the last rewrite. */
static bool journal_wastes_segments(const struct store *store, const struct room *room)
{
    uint64_t index = store->space.index_segments, last = store->cleaner.rewritten_bytes;
    uint64_t size = segment_bytes(&store->superblock);
    return store->journal.chain.count > index + index / 8 ||
           (room->ready < size && store->journal.chain.bytes > last + last / 16 + size);
}

/* Objects to evict, so that the limit on their number refuses no new one. */
static uint64_t surplus_objects(const struct store *store)
{
    uint64_t count = store->catalog.objects.count, limit = store_object_limit(store);
    return count > limit - limit / 8 ? count - (limit - limit / 4) : 0;
}

bool cleaner_is_due(struct store *store)
{
    struct room room = space_room(&store->space, CLAIM_EPOCH);
    return room.ready < wanted_room(store, &room) || room.lacking || journal_is_overgrown(store) ||
           surplus_objects(store);
}

struct outlook {
    uint64_t shortfall; /* of room, beyond what the floor's rise will bring */
    uint64_t surplus_objects;
    bool rewrites;
    uint64_t floor_limit, history_bytes; /* of that rewrite */
};

static void plan_rewrite(struct store *store, bool cramped, struct outlook *outlook)
{
    struct cleaner *cleaner = &store->cleaner;
    const struct seal *newest = &store->catalog.sealed;
    /* The history that the last rewrite kept may be just what is large: an object since dropped. */
    bool in_vain =
        is_overgrown(store, cleaner->rewritten_bytes, catalog_index_bytes(&store->catalog));
    outlook->history_bytes = cramped || in_vain ? 0 : journal_slack(store) / 4;
    outlook->floor_limit = floor_limit(store, cramped);

    /* While the floor is held back, a rewrite may gain little, so the journal must double first. */
    bool held = outlook->floor_limit < newest->sequence || cleaner->kept_epoch < newest->epoch;
    uint64_t least = cramped ? segment_bytes(&store->superblock) / 2 : journal_slack(store);
    outlook->rewrites = !held || store->journal.chain.bytes > 2 * cleaner->rewritten_bytes + least;
}

/* With the journal's lock. An epoch that could never fit is no reason to evict anything. */
static int look_ahead(struct store *store, struct outlook *outlook)
{
    struct cleaner *cleaner = &store->cleaner;
    struct room room = space_room(&store->space, CLAIM_EPOCH);
    uint64_t refused = atomic_exchange(&cleaner->refused_bytes, 0);
    if (refused <= slack(store, &room))
        cleaner->demand = max_u64(cleaner->demand, refused);
    uint64_t wanted = wanted_room(store, &room);
    int status = reclaim_room(store, CLAIM_EPOCH, wanted);
    if (status)
        return status;

    room = space_room(&store->space, CLAIM_EPOCH);
    wanted += room.lacking * segment_bytes(&store->superblock);
    outlook->shortfall = wanted - min_u64(wanted, room.potential + room.retained);
    outlook->surplus_objects = surplus_objects(store);
    bool cramped = room.ready < wanted && journal_wastes_segments(store, &room);
    if (cramped || journal_is_overgrown(store))
        plan_rewrite(store, cramped, outlook);
    return CONCORDIA_OK;
}

/* The least recently used go first, until both amounts are reached. */
static int evict(struct store *store, uint64_t bytes, uint64_t objects, bool *worked)
{
    struct catalog *catalog = &store->catalog;
    uint64_t count = 0, freed = 0;
    pthread_mutex_lock(&store->journal_lock);
    pthread_mutex_lock(&store->catalog_lock);
    /* The reserve has room for the drops that fit in half a segment. */
    uint64_t records = 0, records_max = segment_bytes(&store->superblock) / 2;
    for (struct object *object = TAILQ_FIRST(&catalog->cache), *next;
         object && (freed < bytes || count < objects) && records < records_max; object = next) {
        next = TAILQ_NEXT(object, queue);
        if (object->tenure == TENURE_PINNED)
            continue;
        catalog_set_tenure(catalog, object, TENURE_EVICTED);
        records += record_body_offset(strlen(object->name));
        freed += object->extents.live_bytes;
        count++;
    }
    bool pending = !TAILQ_EMPTY(&catalog->evicted);
    pthread_mutex_unlock(&store->catalog_lock);

    store_count(store, COUNTER_EVICTED, count);
    struct records none = {0};
    int status = pending ? seal_amendment(store, &none) : CONCORDIA_OK;
    records_free(&none);
    pthread_mutex_unlock(&store->journal_lock);
    *worked = pending && !status;
    return status;
}

/* To move a segment that is mostly live costs more than a cache object is worth. */
static int make_room(struct store *store, uint64_t shortfall, bool *worked)
{
    struct move_order order = {.fullest = segment_bytes(&store->superblock) / 4 * 3,
                               .gain = shortfall + store->superblock.capacity / 32};
    int status = move_segments(store, order, worked);
    if (!*worked && (!status || status == CONCORDIA_FULL))
        status = evict(store, shortfall, 0, worked);
    order.fullest = move_break_even(store);
    return status || *worked ? status : move_segments(store, order, worked);
}

int cleaner_pass(struct store *store, bool *worked)
{
    struct outlook outlook = {0};
    *worked = false;
    pthread_mutex_lock(&store->cleaner.working);
    pthread_mutex_lock(&store->journal_lock);
    int status = look_ahead(store, &outlook);
    pthread_mutex_unlock(&store->journal_lock);

    if (!status && outlook.rewrites) {
        status = rewrite_journal(store, outlook.floor_limit, outlook.history_bytes);
        *worked = !status;
    }
    if (status == CONCORDIA_FULL)
        status = CONCORDIA_OK;
    if (!status && !*worked && outlook.surplus_objects)
        status = evict(store, 0, outlook.surplus_objects, worked);
    if (!status && !*worked && outlook.shortfall)
        status = make_room(store, outlook.shortfall, worked);
    pthread_mutex_unlock(&store->cleaner.working);
    return status;
}
