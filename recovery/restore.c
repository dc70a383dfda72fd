#include "recovery/restore.h"

#include <inttypes.h>

#include "base/clock.h"
#include "ckpt/tracker.h"
#include "recovery/loader.h"

static int transfer(struct checkpoint *checkpoint, const struct view *view, uint32_t handler,
                    CUstream stream, struct load load, uint64_t length)
{
    struct loader loader;
    load.is_one_read = true;
    loader_init(&loader, checkpoint, view, handler, stream, load);
    int status = loader_read(&loader, 0, length);
    tracing_note_write(view);
    return loader_finish(&loader, status);
}

/* An object that does not exist yet is as good as an empty one. */
static int measure(const struct region *region, struct object_facts *object)
{
    int status = store_stat(region->checkpoint->store, region->name, object);
    if (status && status != CONCORDIA_NOT_FOUND)
        return status;
    if (object->size > region->view.layout.bytes)
        return fail(CONCORDIA_INVALID,
                    "cannot restore \"%s\": the object has %" PRIu64
                    " bytes, and its view only %" PRIu64,
                    region->name, object->size, region->view.layout.bytes);
    return CONCORDIA_OK;
}

struct manner {
    bool is_sparse;
    bool is_filled;        /* by a standby, which has also specialised */
    store_reader *inspect; /* or NULL */
};

static int restore_region(struct region *region, CUstream stream, struct manner manner)
{
    struct load load = {region->name, .inspect = manner.inspect, .context = region};
    struct object_facts object;
    int status = measure(region, &object);
    if (!status && object.size > 0 && !manner.is_filled)
        status =
            transfer(region->checkpoint, &region->view, region->handler, stream, load, object.size);
    if (!status)
        status = tracker_prime(region, stream);
    if (!status)
        status = tracker_prime(region->auditor, stream);
    /* These trackers promise all of the memory, so what the store lacks has to be logged. */
    if (!status && !manner.is_sparse && region->tracker != CONCORDIA_TRACK_DECLARED &&
        object.live_bytes < region->view.layout.bytes)
        region->whole = true;
    return status;
}

static struct region *next_new(const struct checkpoint *checkpoint, struct region *region)
{
    while ((region = region_next(checkpoint, region)) && region->restored)
        continue;
    return region;
}

/* Builds the new device regions' handlers, all in one generation. */
static int specialise(struct checkpoint *checkpoint)
{
    struct shape *shapes = calloc(checkpoint->regions.count + 1, sizeof *shapes);
    uint32_t *handlers = calloc(checkpoint->regions.count + 1, sizeof *handlers);
    int status = shapes && handlers ? CONCORDIA_OK : fail_memory();
    size_t count = 0;
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));)
        if (region->view.on_device)
            shapes[count++] = region->view.layout.shape;
    if (count > 0)
        status = executor_specialise(checkpoint->device->executor, shapes, count, handlers);
    count = 0;
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));)
        if (region->view.on_device)
            region->handler = handlers[count++];
    free(shapes);
    free(handlers);
    return status;
}

static int restore_new_regions(struct checkpoint *checkpoint, CUstream stream, struct manner manner)
{
    int status = CONCORDIA_OK;
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));)
        status = measure(region, &(struct object_facts){0});
    if (!status && !manner.is_filled)
        status = specialise(checkpoint);
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));)
        status = restore_region(region, stream, manner);
    /* All or none, so that part of an epoch is never built upon. */
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));)
        region->restored = true;
    return status;
}

int adopt_regions(struct checkpoint *checkpoint, CUstream stream)
{
    int status = specialise(checkpoint);
    for (struct region *region = NULL; !status && (region = next_new(checkpoint, region));) {
        status = tracker_forget(region, stream);
        if (!status)
            status = tracker_forget(region->auditor, stream);
        region->restored = status == CONCORDIA_OK;
        region->is_unproven = true;
        region->likely_bytes = region->view.layout.bytes;
    }
    return status;
}

/* What every restore and read begins and ends with. */
struct reading {
    struct device *device;
    struct context_visit visit;
    uint64_t began_at;
};

static int begin(struct checkpoint *checkpoint, struct reading *reading, struct device *device,
                 CUstream stream)
{
    *reading = (struct reading){.device = device, .began_at = clock_now()};
    int status = device ? executor_enter(device->executor, &reading->visit) : CONCORDIA_OK;
    if (!status && device) {
        status = lane_check_streams(&stream, 1);
        if (status)
            driver_leave(&reading->visit);
    }
    if (!status)
        sealer_drain(&checkpoint->sealer);
    return status;
}

static int end(struct checkpoint *checkpoint, struct reading *reading, int status)
{
    if (reading->device)
        driver_leave(&reading->visit);
    if (!status) {
        store_count(checkpoint->store, COUNTER_RESTORE_NS, clock_now() - reading->began_at);
        store_count(checkpoint->store, COUNTER_RESTORES, 1);
    }
    return status;
}

static int restore(struct checkpoint *checkpoint, CUstream stream, struct manner manner)
{
    struct reading reading;
    int status = begin(checkpoint, &reading, checkpoint->device, stream);
    return status ? status
                  : end(checkpoint, &reading, restore_new_regions(checkpoint, stream, manner));
}

int restore_regions(struct checkpoint *checkpoint, CUstream stream)
{
    return restore(checkpoint, stream, (struct manner){0});
}

int restore_sparse_regions(struct checkpoint *checkpoint, CUstream stream, store_reader *inspect)
{
    return restore(checkpoint, stream, (struct manner){.is_sparse = true, .inspect = inspect});
}

int restore_prepare(struct checkpoint *checkpoint, CUstream stream)
{
    struct reading reading;
    int status = begin(checkpoint, &reading, checkpoint->device, stream);
    if (status)
        return status;
    status = specialise(checkpoint);
    if (reading.device)
        driver_leave(&reading.visit);
    return status;
}

int restore_filled_regions(struct checkpoint *checkpoint, CUstream stream)
{
    return restore(checkpoint, stream, (struct manner){.is_filled = true});
}

static int fill_view(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                     const struct view *view, CUstream stream)
{
    struct device *device = view->on_device ? checkpoint->device : NULL;
    struct load load = {name, offset, .zeroes_holes = true};
    struct reading reading;
    int status = begin(checkpoint, &reading, device, stream);
    if (status)
        return status;
    if (device)
        status = executor_specialise(device->executor, NULL, 0, NULL);
    if (!status)
        status = transfer(checkpoint, view, 0, stream, load, view->layout.bytes);
    return end(checkpoint, &reading, status);
}

int restore_view(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                 const struct concordia_view *given, CUstream stream)
{
    struct view view;
    int status = view_init(&view, given);
    if (!status)
        status = checkpoint_admit_view(checkpoint, &view);
    if (!status)
        status = fill_view(checkpoint, name, offset, &view, stream);
    view_free(&view);
    return status;
}
