/*
 * Cleaning to the end, on request. Segments are condemned, and emptied by the cleaner's usual
 * means. To erase, all are condemned, and each is zeroed once it is empty.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/store.h"

#define WIPE_BYTES (64 * KIB)
#define POLL_NS (5 * NS_PER_MS)
#define PATIENCE_NS (2 * NS_PER_S) /* beyond a reader's hold: for grants in use, and leases */

struct compaction {
    struct store *store;
    progress_report *report;
    struct seal seal; /* the newest at its start, up to which no history is to be left */
    uint64_t total, left;
    bool journal_left, damage_left;
};

static void condemn(struct compaction *compaction, bool erase)
{
    struct store *store = compaction->store;
    pthread_mutex_lock(&store->cleaner.working); /* so that no rewrite is half done */
    pthread_mutex_lock(&store->journal_lock);
    compaction->seal = store->catalog.sealed;
    for (uint32_t number = 0; number < store->superblock.segment_count; number++)
        if (erase || store->catalog.usage.segments[number].live_bytes <= move_break_even(store))
            space_condemn(&store->space, number, erase);
    pthread_mutex_unlock(&store->journal_lock);
    pthread_mutex_unlock(&store->cleaner.working);
}

static void report(const struct compaction *compaction)
{
    if (compaction->report)
        compaction->report(compaction->total - compaction->left, compaction->total);
}

static void take_stock(struct compaction *compaction)
{
    struct store *store = compaction->store;
    compaction->left = compaction->journal_left = compaction->damage_left = 0;
    for (uint32_t number = 0; number < store->superblock.segment_count; number++) {
        struct segment state;
        space_is_idle(&store->space, number, &state);
        compaction->left += state.condemned;
        compaction->journal_left |= state.condemned && state.use == SEGMENT_JOURNAL;
        compaction->damage_left |= state.condemned && state.damaged;
    }
    compaction->total = max_u64(compaction->total, compaction->left);
    report(compaction);
}

/* It looks first, since reading zeros is cheaper than writing them. */
static int wipe_segment(struct store *store, uint32_t number, unsigned char *buffer)
{
    uint64_t end = segment_offset(&store->superblock, number + UINT64_C(1));
    for (uint64_t at = segment_offset(&store->superblock, number); at < end; at += WIPE_BYTES) {
        int status = medium_read(&store->medium, at, buffer, WIPE_BYTES);
        if (status && status != CONCORDIA_DAMAGED)
            return status;
        if (status || !is_all_zero(buffer, WIPE_BYTES))
            medium_write(&store->medium, at, memset(buffer, 0, WIPE_BYTES), WIPE_BYTES);
    }
    return medium_settle(&store->medium);
}

static int wipe_soiled(struct compaction *compaction)
{
    struct store *store = compaction->store;
    unsigned char *buffer = malloc(WIPE_BYTES);
    int status = buffer ? CONCORDIA_OK : fail_memory();
    for (uint32_t number = 0; !status && number < store->superblock.segment_count; number++) {
        if (!space_seize_to_wipe(&store->space, number))
            continue;
        status = wipe_segment(store, number, buffer);
        space_free(&store->space, number);
        compaction->left -= compaction->left > 0;
        report(compaction);
    }
    free(buffer);
    return status;
}

/* The old journal names what was dropped, so the new one waits until it need hold no history. */
static int rewrite_when_allowed(struct compaction *compaction, bool *worked)
{
    struct store *store = compaction->store;
    pthread_mutex_lock(&store->cleaner.working);
    pthread_mutex_lock(&store->journal_lock);
    uint64_t limit = floor_limit(store, true);
    *worked = limit >= compaction->seal.sequence &&
              floor_raise(store, compaction->seal.sequence, compaction->seal.epoch);
    pthread_mutex_unlock(&store->journal_lock);
    if (*worked)
        space_spare_journal(&store->space);
    int status = *worked ? rewrite_journal(store, limit, 0) : CONCORDIA_OK;
    pthread_mutex_unlock(&store->cleaner.working);
    return status;
}

static int advance(struct compaction *compaction, bool *worked)
{
    struct store *store = compaction->store;
    pthread_mutex_lock(&store->journal_lock);
    int status = reclaim_room(store, CLAIM_EPOCH, store->superblock.capacity);
    pthread_mutex_unlock(&store->journal_lock);
    if (!status)
        status = wipe_soiled(compaction);
    if (status)
        return status;
    if (compaction->journal_left)
        return rewrite_when_allowed(compaction, worked);
    /* Moves would only add to what a reader keeps. */
    if (space_room(&store->space, CLAIM_EPOCH).retained > 0)
        return CONCORDIA_OK;
    struct move_order order = {.gain = UINT64_MAX, .condemned = true};
    pthread_mutex_lock(&store->cleaner.working);
    status = move_segments(store, order, worked);
    pthread_mutex_unlock(&store->cleaner.working);
    if (status == CONCORDIA_FULL) {
        bool moved = *worked;
        status = rewrite_when_allowed(compaction, worked);
        *worked = moved;
    }
    return status;
}

static int empty_condemned(struct compaction *compaction)
{
    struct store *store = compaction->store;
    uint64_t patience = store->cleaner.holds.patience_ns + PATIENCE_NS;
    take_stock(compaction);
    for (uint64_t moved_at = clock_now(); compaction->left > 0;) {
        uint64_t left = compaction->left;
        bool worked = false;
        int status = advance(compaction, &worked);
        if (status)
            return status;
        take_stock(compaction);
        if (worked || compaction->left < left)
            moved_at = clock_now();
        else if (compaction->damage_left)
            return fail(CONCORDIA_DAMAGED, "the store %s is damaged; see `ckptctl verify`",
                        store->medium.path);
        else if (clock_now() - moved_at > patience)
            return fail(CONCORDIA_BUSY,
                        "cannot finish compacting %s: readers, changes in flight or an earlier "
                        "writer keep %" PRIu64 " of its segments in use",
                        store->medium.path, compaction->left);
        else
            clock_sleep(POLL_NS);
    }
    return CONCORDIA_OK;
}

int store_compact(struct store *store, bool erase, progress_report *progress)
{
    if (store->cleaner.kept_epoch < store_sealed(store).epoch)
        return fail(CONCORDIA_INVALID, "cannot compact %s while epoch %" PRIu64 " is to be kept",
                    store->medium.path, store->cleaner.kept_epoch);
    struct compaction compaction = {.store = store, .report = progress};
    pthread_mutex_lock(&store->cleaner.compacting);
    condemn(&compaction, erase);
    uint64_t moved = store->activity->counters[COUNTER_MOVED_BYTES];
    int status = empty_condemned(&compaction);
    space_pardon(&store->space);
    if (!status && store->activity->counters[COUNTER_MOVED_BYTES] != moved)
        status = rewrite_when_allowed(&compaction, &(bool){false});
    if (!status)
        status = medium_barrier(&store->medium);
    pthread_mutex_unlock(&store->cleaner.compacting);
    return status;
}
