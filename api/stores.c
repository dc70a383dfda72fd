/* The public functions for stores and commits. */
#include "api/handle.h"
#include "base/clock.h"
#include "base/thread.h"
#include "recovery/board.h"

static int check_options(const struct concordia_options *options)
{
    int status = check_struct(options, sizeof *options, "concordia_options");
    if (status)
        return status;
    uint64_t flags = options->flags;
    if (flags != 0 && flags != CONCORDIA_OPEN_READ_ONLY && flags != CONCORDIA_OPEN_FRESH)
        return fail(CONCORDIA_INVALID, "the flags %#llx are unknown or contradict each other",
                    (unsigned long long)flags);
    if (options->epoch && flags != CONCORDIA_OPEN_READ_ONLY)
        return fail(CONCORDIA_INVALID, "only a reader can open a store at an earlier epoch");
    if (options->keep && flags == CONCORDIA_OPEN_READ_ONLY)
        return fail(CONCORDIA_INVALID, "only a writer can keep epochs");
    if (options->path && !*options->path)
        return fail(CONCORDIA_INVALID, "the store's path is empty");
    if (options->identity ? !*options->identity : flags != CONCORDIA_OPEN_READ_ONLY)
        return fail(CONCORDIA_INVALID,
                    "the identity is missing; name the weights, dtype and layout");
    if (options->identity && strlen(options->identity) > CONCORDIA_IDENTITY_MAX)
        return fail(CONCORDIA_INVALID, "the identity is longer than %d bytes",
                    CONCORDIA_IDENTITY_MAX);
    if (options->group && flags == CONCORDIA_OPEN_READ_ONLY)
        return fail(CONCORDIA_INVALID, "a reader has no group; give the path of one rank's store");
    return options->group ? check_struct(options->group, sizeof *options->group, "concordia_group")
                          : CONCORDIA_OK;
}

static int open_at(concordia_store *store, const struct store_location *location)
{
    struct checkpoint *checkpoint = &store->checkpoint;
    store->standby = store->may_write ? standby_open(checkpoint, &location->request) : NULL;
    if (store->standby)
        return checkpoint_start(checkpoint, location);
    int status = checkpoint_open_store(checkpoint, location);
    if (store->group)
        status = group_join(store->group, checkpoint->store, status);
    return status ? status : checkpoint_start(checkpoint, location);
}

static int open_handle(concordia_store *store, const struct concordia_options *options)
{
    struct checkpoint *checkpoint = &store->checkpoint;
    struct store_location location;
    int status = checkpoint_locate(checkpoint, options, &location);
    if (store->may_write)
        board_enter(status ? NULL : checkpoint->settings.board);
    if (!status && options->group)
        status = group_create(options->group, &checkpoint->settings, &location, &store->group);
    if (!status)
        status = open_at(store, &location);
    if (status && store->may_write && board_stands_by())
        board_withdraw();
    if (status && store->may_write)
        board_leave();
    if (status)
        group_close(store->group);
    if (status && checkpoint->store)
        store_close(checkpoint->store, true);
    free(location.path);
    return status;
}

int concordia_open(const struct concordia_options *options, concordia_store **opened)
{
    int status = check_given(opened, "place for the store");
    if (status)
        return status;
    *opened = NULL;
    status = check_options(options);
    if (status)
        return status;
    concordia_store *store = calloc(1, sizeof *store);
    if (!store)
        return fail_memory();
    pthread_mutex_init(&store->lock, NULL);
    store->pid = process_id();
    store->may_write = options->flags != CONCORDIA_OPEN_READ_ONLY;
    store->observer = store->may_write ? witness : NULL;
    if (store->observer)
        store->observer->store_will_open();
    status = handle_outcome(&store->checkpoint.settings, open_handle(store, options));
    if (status) {
        free(store);
        return status;
    }
    if (store->may_write && !store->standby)
        handle_announce(store);
    *opened = store;
    return CONCORDIA_OK;
}

int concordia_close(concordia_store *store)
{
    int status = store ? handle_await(store) : CONCORDIA_OK;
    if (status || !store)
        return status;
    /* While commits are in flight, a paused program must still hear of its resumption. */
    sealer_drain(&store->checkpoint.sealer);
    if (witness)
        witness->store_will_close(&store->checkpoint);
    group_close(store->group);
    status = checkpoint_close(&store->checkpoint);
    if (store->may_write)
        board_leave();
    free(store);
    return status;
}

int concordia_sealed(concordia_store *store, struct concordia_point *point)
{
    int status = check_given(point, "point");
    if (!status)
        status = handle_await(store);
    if (!status)
        *point = store_sealed(store->checkpoint.store);
    return status;
}

int concordia_cut(concordia_store *store, struct concordia_point *point)
{
    int status = concordia_sealed(store, point);
    return status || !store->group ? status : group_find_cut(store->group, point);
}

int concordia_counter(concordia_store *store, const char *name, uint64_t *value)
{
    int status = check_given(name, "counter's name");
    if (!status)
        status = check_given(value, "place for the value");
    if (!status)
        status = handle_enter(store, PREPARING);
    if (status)
        return status;
    if (store->checkpoint.device)
        device_publish_counters(store->checkpoint.device);
    return handle_leave(store, store_counter(store->checkpoint.store, name, value));
}

static int commit(concordia_store *store, uint64_t step, const concordia_stream *streams,
                  size_t stream_count, concordia_ticket *ticket)
{
    struct checkpoint *checkpoint = &store->checkpoint;
    /* An epoch that awaits its acknowledgement is the first thing to report. */
    int status = store->group && !checkpoint->sealer.failed
                     ? cut_admit_commit(&store->group->cut, step)
                     : CONCORDIA_OK;
    if (!status)
        status = checkpoint_commit(checkpoint, step, streams, stream_count, ticket);
    if (!status && store->group)
        group_note_commit(store->group, step);
    return status;
}

int concordia_commit(concordia_store *store, uint64_t step, const concordia_stream *streams,
                     size_t stream_count, concordia_ticket *ticket)
{
    concordia_ticket issued = 0;
    int status = stream_count ? check_given(streams, "list of streams") : CONCORDIA_OK;
    if (!status)
        status = handle_enter(store, WRITING);
    if (!status)
        status = handle_leave(store, commit(store, step, streams, stream_count, &issued));
    if (ticket)
        *ticket = issued;
    return status;
}

int concordia_wait(concordia_store *store, concordia_ticket ticket, int timeout_ms)
{
    int status = handle_check(store);
    return status ? status
                  : sealer_wait(&store->checkpoint.sealer, ticket, clock_deadline(timeout_ms));
}

int concordia_acknowledge(concordia_store *store, struct concordia_point *point)
{
    int status = handle_enter(store, WRITING);
    if (status)
        return status;
    bool has_failed = store->checkpoint.sealer.failed;
    status = has_failed ? checkpoint_acknowledge(&store->checkpoint) : CONCORDIA_OK;
    if (!status && has_failed && store->group)
        cut_note_gap(&store->group->cut);
    if (!status && point)
        *point = store_sealed(store->checkpoint.store);
    return handle_leave(store, status);
}

int concordia_keep(concordia_store *store, uint64_t epoch)
{
    int status = handle_enter(store, WRITING);
    if (status)
        return status;
    uint64_t kept = epoch ? epoch : UINT64_MAX;
    return handle_leave(store, store->group ? cut_keep(&store->group->cut, kept)
                                            : floor_keep(store->checkpoint.store, kept));
}

int concordia_compact(concordia_store *store, uint64_t flags)
{
    if (flags & ~(uint64_t)CONCORDIA_COMPACT_ERASE)
        return fail(CONCORDIA_INVALID, "the flags %#llx are unknown", (unsigned long long)flags);
    int status = handle_enter(store, WRITING);
    if (status)
        return status;
    struct checkpoint *checkpoint = &store->checkpoint;
    sealer_drain(&checkpoint->sealer);
    status = sealer_check(&checkpoint->sealer);
    if (!status && checkpoint->next.change_count > 0)
        status = fail(CONCORDIA_INVALID, "cannot compact: there are changes to commit first");
    handle_leave(store, status);

    /* Unlocked, so that other threads go on committing. */
    return status ? status : store_compact(checkpoint->store, flags != 0, NULL);
}
