#include "recovery/group/cut.h"

#include <inttypes.h>

#include "base/error.h"

/* With the lock. */
static int hold_floor(struct cut *cut)
{
    store_set(cut->store, COUNTER_CUT_STEP, cut->point.step);
    store_set(cut->store, COUNTER_CUT_EPOCH, cut->point.epoch);
    return floor_keep(cut->store, min_u64(max_u64(cut->point.epoch, 1), cut->kept_epoch));
}

void cut_begin(struct cut *cut, struct store *store, uint64_t kept_epoch)
{
    struct concordia_point point = store_sealed(store);
    *cut = (struct cut){.store = store,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .point = point,
                        .kept_epoch =
                            kept_epoch ? max_u64(kept_epoch, store->oldest_epoch) : UINT64_MAX,
                        .unbroken_from = point.epoch + 1};
    hold_floor(cut);
}

void cut_free(struct cut *cut)
{
    free(cut->steps);
    free(cut->ended.items);
}

static int make_room(struct cut *cut)
{
    if (cut->first > 0 && cut->first >= cut->end / 2) {
        cut->end -= cut->first;
        memmove(cut->steps, cut->steps + cut->first, cut->end * sizeof *cut->steps);
        cut->first = 0;
    }
    return array_reserve(&cut->steps, &cut->capacity, cut->end + 1, sizeof *cut->steps)
               ? CONCORDIA_OK
               : fail_memory();
}

int cut_admit_commit(struct cut *cut, uint64_t step)
{
    pthread_mutex_lock(&cut->lock);
    bool is_first = cut->first == cut->end && cut->point.epoch == 0;
    uint64_t last = cut->first < cut->end ? cut->steps[cut->end - 1] : cut->point.step;
    /* Of two epochs with one step, one rank might have the first and another the second. */
    int status = is_first || step > last ? make_room(cut)
                                         : fail(CONCORDIA_INVALID,
                                                "cannot commit step %" PRIu64 " after step %" PRIu64
                                                ": in a group, each is higher than the last",
                                                step, last);
    pthread_mutex_unlock(&cut->lock);
    return status;
}

void cut_note_commit(struct cut *cut, uint64_t step)
{
    pthread_mutex_lock(&cut->lock);
    cut->steps[cut->end++] = step;
    if (cut->point.epoch + (cut->end - cut->first) == cut->unbroken_from)
        cut->unbroken_step = step;
    pthread_mutex_unlock(&cut->lock);
}

void cut_note_gap(struct cut *cut)
{
    struct concordia_point sealed = store_sealed(cut->store);
    struct ranges *ended = &cut->ended;
    pthread_mutex_lock(&cut->lock);
    /* Without the memory, the cut only passes over that run. */
    if (sealed.epoch >= cut->unbroken_from &&
        array_reserve(&ended->items, &ended->capacity, ended->count + 1, sizeof *ended->items))
        ended->items[ended->count++] =
            (struct range){cut->unbroken_step, sealed.step, sealed.epoch};
    cut->end = cut->first + (sealed.epoch - cut->point.epoch);
    cut->unbroken_from = sealed.epoch + 1;
    pthread_mutex_unlock(&cut->lock);
}

int cut_keep(struct cut *cut, uint64_t epoch)
{
    pthread_mutex_lock(&cut->lock);
    uint64_t before = cut->kept_epoch;
    cut->kept_epoch = epoch;
    int status = hold_floor(cut);
    if (status)
        cut->kept_epoch = before;
    pthread_mutex_unlock(&cut->lock);
    return status;
}

struct progress cut_progress(struct cut *cut)
{
    struct concordia_point sealed = store_sealed(cut->store);
    pthread_mutex_lock(&cut->lock);
    /* An epoch can be sealed before its commit has been noted. */
    uint64_t noted = cut->point.epoch + (cut->end - cut->first);
    struct progress progress = {.history = cut->store->next_history,
                                .has_cut = cut->point.epoch > 0,
                                .cut_step = cut->point.step};
    if (cut->ended.count > 0) {
        progress.run = RUN_ENDED;
        progress.first_step = cut->ended.items[0].start;
        progress.last_step = cut->ended.items[0].end;
    } else if (min_u64(sealed.epoch, noted) >= cut->unbroken_from) {
        progress.run = RUN_GROWING;
        progress.first_step = cut->unbroken_step;
        progress.last_step = sealed.step;
    }
    pthread_mutex_unlock(&cut->lock);
    return progress;
}

/* With the lock: to our newest step from `first` to `last`, if that is any further. */
static void move_within(struct cut *cut, uint64_t first, uint64_t last)
{
    size_t passed = cut->first;
    while (passed < cut->end && cut->steps[passed] <= last)
        passed++;
    if (passed == cut->first || cut->steps[passed - 1] < first)
        return;
    cut->point = (struct concordia_point){cut->point.epoch + (passed - cut->first),
                                          cut->steps[passed - 1], cut->store->next_history};
    cut->first = passed;
    hold_floor(cut);
}

/* A run that ends no later than every other rank's has nothing more to offer. */
static bool is_spent(const struct progress *rank, uint64_t earliest_end)
{
    return rank->run == RUN_ENDED && rank->last_step == earliest_end;
}

bool cut_advance(struct cut *cut, const struct progress *all, uint32_t count, uint32_t own_rank)
{
    uint64_t first = 0, last = UINT64_MAX;
    bool all_have_runs = true, has_more = false;
    pthread_mutex_lock(&cut->lock);
    for (const struct progress *rank = all; rank < all + count; rank++) {
        bool is_ours = rank->history == cut->store->next_history;
        /* It may have gone by a run that we never saw. */
        if (is_ours && rank->has_cut)
            move_within(cut, rank->cut_step, rank->cut_step);
        all_have_runs &= is_ours && rank->run != RUN_NONE;
        first = max_u64(first, rank->first_step);
        last = min_u64(last, rank->last_step);
    }
    if (all_have_runs)
        move_within(cut, first, last);
    for (const struct progress *rank = all; all_have_runs && rank < all + count; rank++)
        has_more |= is_spent(rank, last);
    if (all_have_runs && cut->ended.count > 0 && is_spent(&all[own_rank], last))
        ranges_forget(&cut->ended, cut->ended.items[0].ticket);
    pthread_mutex_unlock(&cut->lock);
    return has_more;
}

struct concordia_point cut_point(struct cut *cut)
{
    pthread_mutex_lock(&cut->lock);
    struct concordia_point point = cut->point;
    pthread_mutex_unlock(&cut->lock);
    return point;
}

bool cut_is_behind(struct cut *cut)
{
    pthread_mutex_lock(&cut->lock);
    bool behind = cut->first < cut->end;
    pthread_mutex_unlock(&cut->lock);
    return behind;
}
