/* A commit: gathering an epoch, sending the device its part, and handing it to the sealer. */
#include <inttypes.h>

#include "base/clock.h"
#include "ckpt/checkpoint.h"
#include "pkernel/routes.h"

static int check_commit(struct checkpoint *checkpoint, uint64_t step, const CUstream *streams,
                        size_t stream_count)
{
    for (const struct region *region = NULL; (region = region_next(checkpoint, region));)
        if (!region->restored)
            return fail(CONCORDIA_INVALID, "cannot commit: the region \"%s\" has not been restored",
                        region->name);
    if (step < checkpoint->last_step)
        return fail(CONCORDIA_INVALID, "cannot commit step %" PRIu64 " after step %" PRIu64, step,
                    checkpoint->last_step);
    return checkpoint->device ? lane_check_streams(streams, stream_count) : CONCORDIA_OK;
}

static int gather(struct checkpoint *checkpoint, struct epoch *epoch)
{
    if (checkpoint->device)
        plan_reset(&checkpoint->device->builder);
    int status = tracing_begin(checkpoint);
    for (size_t i = 0; i < epoch->change_count && checkpoint->device && !status; i++) {
        struct change *change = &epoch->changes[i];
        if (change->view.on_device)
            status = change_plan(change, &checkpoint->device->builder, &change->view, 0,
                                 &(struct range){0, change->view.layout.bytes, 0}, 1);
    }
    for (struct region *region = NULL; !status && (region = region_next(checkpoint, region));)
        status = region_contribute(region, epoch);
    return status;
}

static void stage_drill(struct checkpoint *checkpoint, uint64_t ticket, CUstream stream)
{
    const struct fault *fault = &checkpoint->settings.fault;
    if (fault->kind == FAULT_DEVICE_ERROR && ticket >= fault->at) {
        store_publish(checkpoint->store); /* how far we got, in case the fault ends us at once */
        route_fault(checkpoint->device->executor, stream);
    }
    if (fault->kind == FAULT_HANG && ticket >= fault->at && !checkpoint->has_hung)
        checkpoint->device->builder.head.stall_ns = fault->hang_ms * NS_PER_MS;
}

static int launch(struct checkpoint *checkpoint, struct epoch *epoch, const CUstream *streams,
                  size_t stream_count)
{
    struct device *device = checkpoint->device;
    struct plan_builder *builder = &device->builder;
    builder->head.ticket = epoch->ticket;
    stage_drill(checkpoint, epoch->ticket, streams[0]);

    int status = device_grant(device, &epoch->grant, &epoch->flight);
    if (!status)
        status = lane_launch(&device->lane, epoch->flight, FLIGHT_COMMIT, builder, streams,
                             stream_count);
    if (status) {
        epoch->grant_at_risk = epoch->flight && epoch->flight->unaccounted;
        if (!epoch->grant_at_risk)
            store_trim(checkpoint->store, &epoch->grant, 0);
        if (epoch->flight)
            lane_release(&device->lane, epoch->flight);
        return status;
    }
    epoch->device = device;
    checkpoint->has_hung |= builder->head.stall_ns && epoch->flight->route == ROUTE_GATE;

    /* With its size known, the next epoch can begin where this one ends. */
    epoch->grant_trimmed = !builder->selects;
    if (epoch->grant_trimmed)
        store_trim(checkpoint->store, &epoch->grant, epoch->grant.bytes);
    return CONCORDIA_OK;
}

static int start_epoch(struct checkpoint *checkpoint, uint64_t step, const CUstream *streams,
                       size_t stream_count)
{
    struct epoch *epoch = malloc(sizeof *epoch);
    if (!epoch)
        return fail_memory();
    *epoch = checkpoint->next;
    checkpoint->next = (struct epoch){0};
    epoch->ticket = checkpoint->sealer.submitted + 1;
    epoch->step = step;

    int status = gather(checkpoint, epoch);
    if (!status && checkpoint->device && checkpoint->device->builder.head.job_count > 0)
        status = launch(checkpoint, epoch, streams, stream_count);
    if (status) {
        epoch_clear(epoch, checkpoint->store);
        free(epoch);
        return status;
    }
    checkpoint->last_step = step;
    if (epoch->ticket == 1)
        store_set(checkpoint->store, COUNTER_FIRST_STEP, step);
    store_set(checkpoint->store, COUNTER_COMMITTED_STEP, step);
    store_count(checkpoint->store, COUNTER_COMMITS, 1);
    tracing_end(checkpoint);
    sealer_submit(&checkpoint->sealer, epoch);
    return CONCORDIA_OK;
}

static int commit_in_context(struct checkpoint *checkpoint, uint64_t step, const CUstream *streams,
                             size_t stream_count)
{
    int status = sealer_check(&checkpoint->sealer);
    if (!status)
        status = check_commit(checkpoint, step, streams, stream_count);
    if (status) {
        store_count(checkpoint->store, COUNTER_REFUSED, 1);
        return status;
    }
    changes_forget(checkpoint, checkpoint->sealer.sealed);
    status = sealer_check_backlog(&checkpoint->sealer);
    if (!status)
        status = start_epoch(checkpoint, step, streams, stream_count);
    return status ? sealer_refuse(&checkpoint->sealer, status) : CONCORDIA_OK;
}

int checkpoint_commit(struct checkpoint *checkpoint, uint64_t step, const CUstream *streams,
                      size_t stream_count, uint64_t *ticket)
{
    static const CUstream legacy[] = {NULL};
    struct context_visit visit;
    struct device *device = checkpoint->device;
    int status = device ? executor_enter(device->executor, &visit) : CONCORDIA_OK;
    if (status) {
        sealer_refuse(&checkpoint->sealer, status);
    } else {
        status = commit_in_context(checkpoint, step, stream_count ? streams : legacy,
                                   max_u64(stream_count, 1));
        if (device)
            driver_leave(&visit);
    }

    if (status == CONCORDIA_OK)
        *ticket = checkpoint->sealer.submitted;
    else
        for (struct region *region = NULL; (region = region_next(checkpoint, region));)
            region_forget_device_marks(region);
    return status;
}
