#include "interpose/automatic/mirror.h"

#include <stdio.h>

#include "base/clock.h"
#include "interpose/memory/allocations.h"
#include "pkernel/cards.h"
#include "recovery/restore.h"
#include "store/inspect.h"

struct reflection {
    struct table_node node;
    struct region *region; /* NULL if it was refused, or once the allocation is gone */
    uint64_t seen_in;      /* the last census that found the allocation */
    bool may_be_logged;    /* so its object must be dropped */
    char name[];
};

static struct reflection *next_reflection(const struct mirror *mirror, struct reflection *after)
{
    return (struct reflection *)table_next(&mirror->reflections, (struct table_node *)after);
}

static int open_afresh(struct checkpoint *checkpoint, const char *path)
{
    struct concordia_options options = {.path = path, .identity = AUTOMATIC_IDENTITY};
    int status = checkpoint_open(checkpoint, &options);
    if (status || checkpoint->store->created)
        return status;
    checkpoint_close(checkpoint);
    *checkpoint = (struct checkpoint){0};
    options.flags = CONCORDIA_OPEN_FRESH;
    return checkpoint_open(checkpoint, &options);
}

static int open_region(struct mirror *mirror, const struct allocation *allocation,
                       struct region **region)
{
    concordia_address base = allocation->address;
    return region_open(&mirror->checkpoint, allocation->name,
                       CONCORDIA_ROWS(CONCORDIA_MEMORY_DEVICE, &base, 1, allocation->bytes, 1),
                       CONCORDIA_TRACK_TRACED, CARD_BYTES, region);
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
    return status ? status : take_census(mirror);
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

static int drop_departed(struct mirror *mirror)
{
    int status = CONCORDIA_OK;
    for (struct reflection *old = NULL; !status && (old = next_reflection(mirror, old));)
        if (!old->region && old->may_be_logged)
            status = changes_drop(&mirror->checkpoint, old->name);
    return status;
}

/* Not before their drops are sealed, since a failed epoch's must be made again. */
static void forget_departed(struct mirror *mirror)
{
    for (struct reflection *old = next_reflection(mirror, NULL), *next; old; old = next) {
        next = next_reflection(mirror, old);
        old->may_be_logged = old->region != NULL;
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
        status = drop_departed(mirror);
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
    status = take_census(mirror);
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
    if (!status)
        forget_departed(mirror);
    driver_leave(&visit);
    return status;
}
