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
    uint64_t sealed = store_sealed(cut->store).epoch;
    pthread_mutex_lock(&cut->lock);
    cut->end = cut->first + (sealed - cut->point.epoch);
    cut->unbroken_from = sealed + 1;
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
    struct progress progress = {cut->store->next_history,
                                min_u64(sealed.epoch, noted) >= cut->unbroken_from,
                                cut->unbroken_step, sealed.step};
    pthread_mutex_unlock(&cut->lock);
    return progress;
}

void cut_advance(struct cut *cut, const struct progress *all, uint32_t count)
{
    uint64_t first = 0, last = UINT64_MAX;
    for (const struct progress *rank = all; rank < all + count; rank++) {
        if (rank->history != cut->store->next_history || !rank->has_sealed)
            return;
        first = max_u64(first, rank->first_step);
        last = min_u64(last, rank->last_step);
    }
    pthread_mutex_lock(&cut->lock);
    size_t passed = cut->first;
    while (passed < cut->end && cut->steps[passed] <= last)
        passed++;
    if (passed > cut->first && cut->steps[passed - 1] >= first) {
        cut->point = (struct concordia_point){cut->point.epoch + (passed - cut->first),
                                              cut->steps[passed - 1], cut->store->next_history};
        cut->first = passed;
        hold_floor(cut);
    }
    pthread_mutex_unlock(&cut->lock);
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
