#include "interpose/automatic/mirror.h"

#include <stdio.h>

#include "base/clock.h"
#include "ckpt/tracker.h"
#include "interpose/memory/allocations.h"
#include "interpose/memory/baseline.h"
#include "interpose/replay/addresses.h"
#include "interpose/replay/replay.h"
#include "recovery/restore.h"
#include "store/inspect.h"

struct reflection {
    struct table_node node;
    struct region *region; /* NULL if it was refused, or once the allocation is gone */
    uint64_t seen_in;      /* the last census that found the allocation */
    bool may_be_logged;    /* so its object must be dropped */
    bool is_sealed;        /* its object has the allocation's size */
    char name[];
};

static struct reflection *next_reflection(const struct mirror *mirror, struct reflection *after)
{
    return (struct reflection *)table_next(&mirror->reflections, (struct table_node *)after);
}

static int open_afresh(struct checkpoint *checkpoint, const char *path)
{
    uint64_t flags = store_is_automatic(path) ? CONCORDIA_OPEN_FRESH : 0;
    return checkpoint_open(
        checkpoint,
        &(struct concordia_options){.path = path, .identity = AUTOMATIC_IDENTITY, .flags = flags});
}

static int open_region(struct mirror *mirror, const struct allocation *allocation,
                       struct region **region)
{
    concordia_address base = allocation->address;
    return region_open(&mirror->checkpoint, allocation->name,
                       CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, &base, 1, allocation->bytes, 1),
                       CONCORDIA_TRACK_TRACED, BASELINE_GRANULE, region);
}

static int reflect(struct mirror *mirror, const struct allocation *allocation)
{
    struct reflection *reflection =
        (struct reflection *)table_find(&mirror->reflections, allocation->name);
    if (!reflection)
        reflection =
            table_add(&mirror->reflections, offsetof(struct reflection, name), allocation->name);
    if (!reflection)
        return fail_memory();
    /* A call that is not hooked may have freed it, and a scan would then fault the program. */
    uint64_t address = allocation->address;
    if (reflection->region && device_check_memory(mirror->checkpoint.device, &address, 1,
                                                  allocation->bytes, "an allocation")) {
        region_free(reflection->region);
        reflection->region = NULL;
        reflection->is_sealed = false;
    }
    /* An epoch that lacks an allocation says so in a counter; the next one tries again. */
    if (!reflection->region && open_region(mirror, allocation, &reflection->region)) {
        if (mirror->checkpoint.settings.strict)
            die_strictly();
        if (!reflection->seen_in)
            notice("%s; it is not protected", error_message());
        mirror->refused_bytes += allocation->bytes;
    }
    reflection->may_be_logged |= reflection->region != NULL;
    reflection->seen_in = mirror->census;
    return CONCORDIA_OK;
}

static int take_census(struct mirror *mirror)
{
    struct allocation *allocations;
    size_t count;
    int status = allocations_list(mirror->context, &allocations, &count);
    if (status)
        return status;
    mirror->census++;
    mirror->refused_bytes = 0;
    for (size_t i = 0; i < count && !status; i++)
        status = reflect(mirror, &allocations[i]);
    free(allocations);

    for (struct reflection *old = NULL; !status && (old = next_reflection(mirror, old));)
        if (old->seen_in != mirror->census && old->region) {
            region_free(old->region);
            old->region = NULL;
        }
    return status;
}

/* A granule that the object holds is restored from there, whatever has been uploaded since. */
static int expect_baseline(struct mirror *mirror, struct region *region,
                           const struct baseline_changes *changes, struct range granules)
{
    struct store *store = mirror->checkpoint.store;
    struct object_facts object;
    store_stat(store, region->name, &object);
    int status = CONCORDIA_OK;
    for (uint64_t first = granules.start, end; first < granules.end && !status; first = end + 1) {
        for (end = object.live_bytes ? first : granules.end;
             end < granules.end && !store_holds(store, region->name, end * BASELINE_GRANULE);)
            end++;
        if (end == first)
            continue;
        const struct hash128 *hashes = changes->hashes + first;
        status = tracker_expect(region, first, hashes, end - first, mirror->stream);
        if (!status)
            status = tracker_expect(region->auditor, first, hashes, end - first, mirror->stream);
    }
    return status;
}

static int follow_baseline(struct mirror *mirror, struct region *region)
{
    struct baseline_changes changes;
    int status = baseline_take(region->view.layout.bases[0], &changes);
    for (size_t i = 0; i < changes.granules.count && !status; i++)
        status = expect_baseline(mirror, region, &changes, changes.granules.items[i]);
    if (changes.granules.count > 0) {
        int waited = driver_check(cu.StreamSynchronize(mirror->stream), "upload a region's hashes");
        status = status ? status : waited;
    }
    region->likely_bytes -= min_u64(region->likely_bytes, changes.uploaded_bytes);
    baseline_changes_free(&changes);
    return status;
}

/* After a failure a region's hashes may vouch for too much, so all of it is logged. */
static int follow_baselines(struct mirror *mirror)
{
    int status = CONCORDIA_OK;
    for (struct reflection *each = NULL; (each = next_reflection(mirror, each));) {
        int followed = each->region ? follow_baseline(mirror, each->region) : CONCORDIA_OK;
        if (followed) {
            each->region->whole = true;
            status = followed;
        }
    }
    return status;
}

static int adopt_allocations(struct mirror *mirror)
{
    int status = take_census(mirror);
    return status ? status : adopt_regions(&mirror->checkpoint, mirror->stream);
}

static int set_up(struct mirror *mirror)
{
    struct checkpoint *checkpoint = &mirror->checkpoint;
    int status = device_open(checkpoint->store, &checkpoint->device);
    if (status)
        return status;
    /* The program waits for each commit, so a resident kernel could only get in its way. */
    checkpoint->device->lane.inline_only = true;
    parking_begin();
    status =
        driver_check(cu.StreamCreate(&mirror->stream, CU_STREAM_NON_BLOCKING), "create a stream");
    parking_end();
    return status;
}

int mirror_open(const struct context *context, const char *path, struct mirror **opened)
{
    struct mirror *mirror = calloc(1, sizeof *mirror);
    int status = mirror ? open_afresh(&mirror->checkpoint, path) : fail_memory();
    if (status) {
        free(mirror);
        return status;
    }
    mirror->context = context;
    struct context_visit visit;
    status = driver_enter(context->handle, &visit);
    if (!status) {
        status = set_up(mirror);
        if (!status)
            status = adopt_allocations(mirror);
        driver_leave(&visit);
    }
    if (status) {
        char cause[ERROR_MESSAGE_MAX];
        snprintf(cause, sizeof cause, "%s", error_message());
        medium_remove(path);
        mirror_close(mirror);
        return fail(status, "%s", cause);
    }
    *opened = mirror;
    return CONCORDIA_OK;
}

int mirror_reopen(const char *path, struct mirror **opened)
{
    struct concordia_options options = {.path = path, .identity = AUTOMATIC_IDENTITY};
    struct mirror *mirror = calloc(1, sizeof *mirror);
    int status = mirror ? checkpoint_open(&mirror->checkpoint, &options) : fail_memory();
    if (status)
        free(mirror);
    else
        *opened = mirror;
    return status;
}

static int restore_allocations(struct mirror *mirror)
{
    int status = take_census(mirror);
    if (!status && mirror->refused_bytes)
        return fail(CONCORDIA_DEVICE, "%s", error_message());
    if (!status)
        status = addresses_compare(mirror->checkpoint.store, mirror->context);
    if (!status)
        status = restore_sparse_regions(&mirror->checkpoint, mirror->stream, addresses_inspect);
    addresses_free();
    /* The hashes are now those of the memory itself. */
    for (struct reflection *each = NULL; !status && (each = next_reflection(mirror, each));) {
        struct baseline_changes changes;
        baseline_take(each->region->view.layout.bases[0], &changes);
        baseline_changes_free(&changes);
        each->is_sealed = true;
    }
    return status;
}

int mirror_resume(struct mirror *mirror, const struct context *context)
{
    struct context_visit visit;
    mirror->context = context;
    int status = driver_enter(context->handle, &visit);
    if (status)
        return status;
    status = set_up(mirror);
    if (!status)
        status = restore_allocations(mirror);
    driver_leave(&visit);
    return status;
}

void mirror_close(struct mirror *mirror)
{
    struct context_visit visit;
    checkpoint_close(&mirror->checkpoint);
    if (mirror->stream && driver_enter(mirror->context->handle, &visit) == CONCORDIA_OK) {
        cu.StreamDestroy(mirror->stream);
        driver_leave(&visit);
    }
    table_clear(&mirror->reflections, free);
    free(mirror);
}

static int add_arrivals_and_departures(struct mirror *mirror)
{
    int status = CONCORDIA_OK;
    for (struct reflection *each = NULL; !status && (each = next_reflection(mirror, each));) {
        if (!each->region && each->may_be_logged)
            status = changes_drop(&mirror->checkpoint, each->name);
        else if (each->region && !each->is_sealed && (status = region_extend(each->region)))
            sealer_refuse(&mirror->checkpoint.sealer, status);
    }
    return status;
}

/* Not before their drops are sealed, since a failed epoch's must be made again. */
static void forget_departed(struct mirror *mirror)
{
    for (struct reflection *old = next_reflection(mirror, NULL), *next; old; old = next) {
        next = next_reflection(mirror, old);
        old->may_be_logged = old->is_sealed = old->region != NULL;
        if (old->seen_in != mirror->census) {
            table_remove(&mirror->reflections, &old->node);
            free(old);
        }
    }
}

static int seal(struct mirror *mirror, uint64_t step)
{
    struct checkpoint *checkpoint = &mirror->checkpoint;
    uint64_t ticket;
    int status = checkpoint_acknowledge(checkpoint);
    if (!status)
        status = add_arrivals_and_departures(mirror);
    if (!status)
        status = replay_offer(checkpoint, mirror->context);
    if (!status)
        status = checkpoint_commit(checkpoint, step, &mirror->stream, 1, &ticket);
    return status ? status : sealer_wait(&checkpoint->sealer, ticket, NEVER);
}

int mirror_commit(struct mirror *mirror, uint64_t step)
{
    struct context_visit visit;
    int status = driver_enter(mirror->context->handle, &visit);
    if (status)
        return status;
    status = adopt_allocations(mirror);
    if (!status)
        status = follow_baselines(mirror);
    if (!status && mirror->refused_bytes)
        replay_refuse("one of its allocations cannot be logged");
    if (status) {
        sealer_refuse(&mirror->checkpoint.sealer, status);
    } else {
        /* Nothing has moved, and a void epoch has learnt how much room to ask for. */
        status = seal(mirror, step);
        if (status == CONCORDIA_VOID)
            status = seal(mirror, step);
    }
    /* The program may free what a failed commit's kernels are still reading. */
    cu.StreamSynchronize(mirror->stream);
    if (!status) {
        forget_departed(mirror);
        replay_sealed(mirror->checkpoint.store);
    }
    driver_leave(&visit);
    return status;
}
