#include "recovery/standby/standby.h"

#include <inttypes.h>

#include "base/clock.h"
#include "recovery/board.h"
#include "recovery/restore.h"
#include "recovery/standby/reflection.h"
#include "store/follow/follower.h"

/* Each look that finds something takes the GPU from the writer, if they share it. */
#define LOOK_NS (10 * NS_PER_MS)

struct standby {
    struct checkpoint *checkpoint;
    struct store_request request;
    struct follower follower;
    struct table reflections;
    CUstream stream;
};

static void *find_reflection(void *context, const char *name)
{
    const struct standby *standby = context;
    return table_find(&standby->reflections, name);
}

struct standby *standby_open(struct checkpoint *checkpoint, const struct store_request *request)
{
    if (!board_stands_by())
        return NULL;
    struct standby *standby = calloc(1, sizeof *standby);
    struct change_listener listener = {standby, find_reflection, reflection_note_change};
    if (!standby || request->mode != STORE_WRITE ||
        follower_open(&standby->follower, request, listener) != CONCORDIA_OK) {
        free(standby);
        while (!board_await_promotion(NS_PER_S))
            continue;
        return NULL;
    }
    standby->checkpoint = checkpoint;
    standby->request =
        (struct store_request){.mode = STORE_WRITE, .keep = request->keep, .unannounced = true};
    checkpoint->store = standby->follower.store;
    store_set(checkpoint->store, COUNTER_TOOK_OVER, 1);
    return standby;
}

static struct reflection *next_reflection(const struct standby *standby,
                                          const struct reflection *reflection)
{
    return (struct reflection *)table_next(&standby->reflections,
                                           (const struct table_node *)reflection);
}

static int refresh(struct standby *standby)
{
    struct device *device = standby->checkpoint->device;
    struct context_visit visit;
    int status = device ? executor_enter(device->executor, &visit) : CONCORDIA_OK;
    if (status)
        return status;
    for (struct reflection *each = NULL; !status && (each = next_reflection(standby, each));)
        status = reflection_refresh(each, standby->stream);
    if (device)
        driver_leave(&visit);
    return status;
}

/* A rank goes no further than its group's cut, since memory cannot be rolled back. */
static int follow(struct standby *standby, const struct group *group)
{
    struct follower *follower = &standby->follower;
    for (;;) {
        int status = follower_advance(follower, group ? follower_cut_epoch(follower) : UINT64_MAX);
        if (status)
            return status;
        status = refresh(standby);
        bool is_lost = status == CONCORDIA_DAMAGED || status == CONCORDIA_EXPIRED;
        if (status && !(is_lost && follower_is_overtaken(follower)))
            return status;
        if (board_await_promotion(LOOK_NS))
            return CONCORDIA_OK;
    }
}

static int inherit(struct standby *standby, struct group *group)
{
    struct store *store = standby->checkpoint->store;
    uint64_t followed = store_sealed(store).epoch;
    int status = follower_inherit(&standby->follower, &standby->request);
    if (status)
        return status;
    status = group ? group_join(group, store, CONCORDIA_OK) : activity_begin(store);
    if (!status && standby->reflections.count > 0 && store_sealed(store).epoch < followed)
        return fail(CONCORDIA_EXPIRED,
                    "the store has gone back behind epoch %" PRIu64 ", which was applied already",
                    followed);
    return status;
}

void standby_take_over(struct standby *standby, struct group *group)
{
    int status = follow(standby, group);
    if (!status)
        status = inherit(standby, group);
    if (!status)
        status = refresh(standby);
    if (!status)
        status = checkpoint_begin_writing(standby->checkpoint);
    if (status)
        board_withdraw();
    table_clear(&standby->reflections, reflection_free);
    follower_free(&standby->follower);
    free(standby);
}

void standby_fill_and_take_over(struct standby *standby, struct group *group, CUstream stream)
{
    struct checkpoint *checkpoint = standby->checkpoint;
    int status = restore_prepare(checkpoint, stream);
    for (struct region *region = NULL; !status && (region = region_next(checkpoint, region));)
        status = reflection_add(&standby->reflections, region);
    if (status)
        board_withdraw();
    standby->stream = stream;
    standby_take_over(standby, group);
}
