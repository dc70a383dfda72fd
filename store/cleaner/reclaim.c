/* Raising the floor, which frees the segments that only earlier epochs needed. */
#include "store/store.h"

uint64_t floor_limit(struct store *store, bool press)
{
    struct holds *holds = &store->cleaner.holds;
    uint64_t newest = store->catalog.sealed.sequence;
    uint64_t limit = holds_limit(holds, &store->medium, store->anchor.floor, newest);
    if (press)
        holds_press(holds, limit, newest);
    return limit;
}

bool floor_raise(struct store *store, uint64_t sequence, uint64_t epoch)
{
    if (sequence <= store->anchor.floor)
        return true;
    pthread_mutex_lock(&store->cleaner.lock);
    bool allowed = epoch <= store->cleaner.kept_epoch;
    if (allowed)
        store->oldest_epoch = epoch;
    pthread_mutex_unlock(&store->cleaner.lock);
    if (!allowed)
        return false;
    if (holds_oldest(&store->medium, store->anchor.floor, sequence) < sequence)
        store_count(store, COUNTER_HOLDS_EXPIRED, 1);
    store->anchor.floor = sequence;
    return true;
}

int floor_keep(struct store *store, uint64_t epoch)
{
    pthread_mutex_lock(&store->cleaner.lock);
    int status = epoch < store->oldest_epoch ? store_fail_forgotten(store, epoch) : CONCORDIA_OK;
    if (!status)
        store->cleaner.kept_epoch = epoch;
    pthread_mutex_unlock(&store->cleaner.lock);
    /* A grant for a disk does not look for itself at what has been let go. */
    space_note_retained(&store->space, 0);
    return status;
}

/* Lists the dead segments, keyed by their age. `kept` counts those that the program's own floor
 * needs. */
static size_t list_dead(struct store *store, uint32_t *kept)
{
    size_t count = 0;
    uint64_t kept_epoch = store->cleaner.kept_epoch;
    for (uint32_t number = 0; number < store->superblock.segment_count; number++) {
        const struct segment_usage *usage = &store->catalog.usage.segments[number];
        struct segment state;
        if (usage->live_bytes > 0 || !space_is_idle(&store->space, number, &state))
            continue;
        if (usage->emptied_epoch > kept_epoch && usage->emptied_sequence > store->anchor.floor)
            ++*kept;
        else
            store->cleaner.ranking[count++] =
                (struct ranked_segment){usage->emptied_sequence, number};
    }
    return count;
}

static size_t count_up_to(const struct ranked_segment *dead, size_t count, uint64_t sequence)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += dead[i].key <= sequence;
    return found;
}

/* The lowest floor that frees `wanted` segments. No epoch is sealed meanwhile, and a sort is
 * slower. */
static uint64_t floor_for(const struct store *store, size_t count, size_t wanted, uint64_t limit)
{
    uint64_t low = store->anchor.floor;
    while (low < limit) {
        uint64_t middle = low + (limit - low) / 2;
        if (count_up_to(store->cleaner.ranking, count, middle) >= wanted)
            limit = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The floor is durable before any room below it is written to. */
static int free_up_to(struct store *store, size_t count, uint64_t floor)
{
    const struct ranked_segment *dead = store->cleaner.ranking;
    struct segment_usage *usage = store->catalog.usage.segments;
    for (size_t i = 0; i < count && floor > store->anchor.floor; i++)
        if (dead[i].key == floor)
            floor_raise(store, floor, usage[dead[i].segment].emptied_epoch);
    if (store->anchor.floor > store->durable_floor)
        store_persist_anchor(store);
    int status = medium_check(&store->medium);
    for (size_t i = 0; i < count && !status; i++)
        if (dead[i].key <= store->anchor.floor && space_seize(&store->space, dead[i].segment)) {
            usage[dead[i].segment] = (struct segment_usage){0};
            space_free(&store->space, dead[i].segment);
        }
    return status;
}

int reclaim_room(struct store *store, enum claim claim, uint64_t bytes)
{
    struct room room = space_room(&store->space, claim);
    uint64_t missing = room.lacking;
    if (bytes > room.ready) /* one of those freed may be the tail that was counted as ready */
        missing += divide_up(bytes - room.ready, segment_bytes(&store->superblock)) + 1;
    int status = store_check_catalog(store);
    if (status || (missing == 0 && room.retained == 0))
        return status;

    space_expire_leases(&store->space);
    uint32_t kept = 0;
    size_t dead = list_dead(store, &kept);
    uint64_t limit = dead ? floor_limit(store, false) : 0;
    size_t allowed = count_up_to(store->cleaner.ranking, dead, limit);
    if (allowed < min_u64(missing, dead))
        floor_limit(store, true);
    space_note_retained(&store->space, kept + (uint32_t)(dead - allowed));

    /* Some more than is missing, since each rise costs a disk two syncs. */
    uint64_t extra = store->superblock.segment_count / 32;
    size_t wanted = missing ? min_u64(allowed, missing + extra) : 0;
    return free_up_to(store, dead, floor_for(store, dead, wanted, limit));
}
