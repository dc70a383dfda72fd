#include "recovery/loader.h"

#include "base/error.h"

/* Keeps a batch's plan small enough for the lane's ready-made ones. */
#define RUNS_PER_BATCH 1024

static int end_run(struct loader *loader)
{
    uint64_t length = loader->run_length;
    loader->run_length = 0;
    return length ? plan_add_run(&loader->device->builder, loader->run_offset, length)
                  : CONCORDIA_OK;
}

static int await_flying(struct loader *loader)
{
    if (!loader->flying)
        return CONCORDIA_OK;
    int status = lane_await(&loader->device->lane, loader->flying);
    lane_release(&loader->device->lane, loader->flying);
    loader->flying = NULL;
    /* A void commit can be sent again, but nothing says what a cancelled applier has written. */
    return status == CONCORDIA_VOID ? fail(CONCORDIA_DEVICE, "%s", error_message()) : status;
}

static int send_batch(struct loader *loader)
{
    int status = end_run(loader);
    if (!status)
        status = await_flying(loader);
    if (!status)
        status = lane_launch(&loader->device->lane, loader->filling, FLIGHT_RESTORE,
                             &loader->device->builder, &loader->stream, 1);
    if (status)
        return status;
    loader->flying = loader->filling;
    loader->filling = NULL;
    return CONCORDIA_OK;
}

static int begin_batch(struct loader *loader)
{
    struct device *device = loader->device;
    plan_reset(&device->builder);
    int status = plan_add_runs(&device->builder, &loader->view->layout, loader->handler);
    return status ? status : lane_acquire(&device->lane, STAGING_BYTES, &loader->filling);
}

/* Leaves a run open at `offset`, with room for at least a byte. */
static int make_room(struct loader *loader, uint64_t offset)
{
    const struct plan_builder *builder = &loader->device->builder;
    int status = offset == loader->run_offset + loader->run_length ? CONCORDIA_OK : end_run(loader);
    if (!status && loader->filling &&
        (builder->head.payload_bytes + loader->run_length == STAGING_BYTES ||
         builder->jobs[0].run_count == RUNS_PER_BATCH))
        status = send_batch(loader);
    if (!status && !loader->filling)
        status = begin_batch(loader);
    if (loader->run_length == 0)
        loader->run_offset = offset;
    return status;
}

int loader_put(struct loader *loader, uint64_t offset, const void *bytes, uint64_t length)
{
    if (!loader->view->on_device) {
        view_scatter(loader->view, offset, bytes, length);
        return CONCORDIA_OK;
    }
    for (uint64_t done = 0, piece; done < length; done += piece) {
        int status = make_room(loader, offset + done);
        if (status)
            return status;
        uint64_t position = loader->device->builder.head.payload_bytes + loader->run_length;
        char *target = (char *)loader->filling->buffer.host + position;
        piece = min_u64(length - done, STAGING_BYTES - position);
        if (bytes)
            memcpy(target, (const char *)bytes + done, piece);
        else
            memset(target, 0, piece);
        loader->run_length += piece;
    }
    return CONCORDIA_OK;
}

int loader_finish(struct loader *loader, int status)
{
    if (!status && loader->filling)
        status = send_batch(loader);
    if (loader->filling)
        lane_release(&loader->device->lane, loader->filling);
    int awaited = await_flying(loader);
    return awaited ? awaited : status;
}
