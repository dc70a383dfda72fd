#include "recovery/batches.h"

#include "base/error.h"

/* Keeps a batch's plan small enough for the lane's ready-made ones. */
#define RUNS_PER_BATCH 1024

/* The device has the one before to copy while the CPU fills the next, and each pins a buffer. */
#define PACKED_FLYING_MAX 1

static int land_oldest(struct batches *batches)
{
    struct lane *lane = &batches->device->lane;
    int status = lane_await(lane, batches->flying[0]);
    lane_release(lane, batches->flying[0]);
    batches->flying_count--;
    for (unsigned i = 0; i < batches->flying_count; i++)
        batches->flying[i] = batches->flying[i + 1];
    /* A void commit can be sent again, but nothing says what a cancelled applier has written. */
    return status == CONCORDIA_VOID ? fail(CONCORDIA_DEVICE, "%s", error_message()) : status;
}

int batch_begin(struct batches *batches, uint64_t room, bool is_packed)
{
    struct device *device = batches->device;
    unsigned most = is_packed ? PACKED_FLYING_MAX : BATCHES_FLYING_MAX - 1;
    int status = CONCORDIA_OK;
    while (!status && batches->flying_count > most)
        status = land_oldest(batches);
    batches->room = room;
    batches->used = batches->upload_count = 0;
    batches->run = (struct run){0};
    plan_reset(&device->builder);
    if (!status)
        status = plan_add_runs(&device->builder, &batches->view->layout, batches->handler);
    return status ? status : lane_acquire(&device->lane, is_packed ? room : 0, &batches->filling);
}

bool batch_has_room(const struct batches *batches, uint64_t length)
{
    return batches->filling && whole_words(batches->used) + length <= batches->room &&
           batches->device->builder.jobs[0].run_count < RUNS_PER_BATCH;
}

/* Runs that lie side by side at both ends share a copy, which takes their padding along. */
static void add_upload(struct batches *batches, struct upload upload, bool may_join)
{
    if (may_join && batches->upload_count > 0) {
        struct upload *last = &batches->uploads[batches->upload_count - 1];
        uint64_t gap = whole_words(last->bytes);
        if (upload.target == last->target + gap && upload.source == last->source + gap) {
            last->bytes = gap + upload.bytes;
            return;
        }
    }
    batches->uploads[batches->upload_count++] = upload;
}

/* A long run that is contiguous in the view is copied there. The applier scatters the others. */
static int end_run(struct batches *batches)
{
    struct run run = batches->run;
    batches->run.length = 0;
    if (run.length == 0)
        return CONCORDIA_OK;
    const struct layout *layout = &batches->view->layout;
    struct place place =
        shape_locate(&layout->shape, layout->bases, layout->block_table, run.offset);
    if (run.length >= COPY_BYTES_MIN && place.contiguous >= run.length) {
        add_upload(batches, (struct upload){place.address, run.source, run.length}, false);
        return CONCORDIA_OK;
    }
    struct device *device = batches->device;
    uint64_t position = device->builder.head.payload_bytes;
    add_upload(batches,
               (struct upload){lane_inbox(&device->lane) + position, run.source, run.length},
               position > 0);
    return plan_add_run(&device->builder, run.offset, run.length);
}

int batch_add(struct batches *batches, uint64_t offset, const unsigned char *source,
              uint64_t length)
{
    struct run *run = &batches->run;
    if (run->length == 0 || offset != run->offset + run->length ||
        source != run->source + run->length) {
        int status = end_run(batches);
        if (status)
            return status;
        *run = (struct run){offset, 0, source};
        batches->used = whole_words(batches->used);
    }
    run->length += length;
    batches->used += length;
    return CONCORDIA_OK;
}

int batch_pack(struct batches *batches, uint64_t offset, uint64_t length, unsigned char **place)
{
    bool follows = offset == batches->run.offset + batches->run.length;
    *place = (unsigned char *)batches->filling->buffer.host +
             (follows ? batches->used : whole_words(batches->used));
    return batch_add(batches, offset, *place, length);
}

int batch_send(struct batches *batches)
{
    struct device *device = batches->device;
    struct flight *flight = batches->filling;
    int status = end_run(batches);
    /* The watchdog may cancel a gate, and copies queued behind it would then outlive the call. */
    while (!status && batches->flying_count > 0 &&
           batches->flying[batches->flying_count - 1]->route == ROUTE_GATE)
        status = land_oldest(batches);
    if (status)
        return status;
    flight->uploads = batches->uploads;
    flight->upload_count = batches->upload_count;
    status =
        lane_launch(&device->lane, flight, FLIGHT_RESTORE, &device->builder, &batches->stream, 1);
    if (status) {
        /* The copies that were queued must not land in memory that the caller has back. */
        if (flight->unaccounted)
            cu.StreamSynchronize(batches->stream);
        return status;
    }
    batches->flying[batches->flying_count++] = flight;
    batches->filling = NULL;
    return CONCORDIA_OK;
}

int batches_land(struct batches *batches, int status)
{
    if (batches->filling)
        lane_release(&batches->device->lane, batches->filling);
    batches->filling = NULL;
    while (batches->flying_count > 0) {
        int landed = land_oldest(batches);
        status = landed ? landed : status;
    }
    return status;
}
