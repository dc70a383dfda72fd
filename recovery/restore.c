#include "recovery/restore.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "ckpt/tracker.h"
#include "recovery/loader.h"

struct transfer {
    struct checkpoint *checkpoint;
    struct loader loader;
    uint64_t start;   /* in the object, where the view begins */
    uint64_t reached; /* in the view */
    bool zero_holes;
    const struct region *region;
    restore_inspector *inspect; /* or NULL */
};

static int pass_hole(struct transfer *transfer, uint64_t until)
{
    if (!transfer->zero_holes)
        return CONCORDIA_OK;
    return loader_put(&transfer->loader, transfer->reached, NULL, until - transfer->reached);
}

void restore_count_piece(struct checkpoint *checkpoint, uint64_t length)
{
    store_count(checkpoint->store, COUNTER_RESTORED_BYTES, length);
    const struct fault *fault = &checkpoint->settings.fault;
    if (fault->kind == FAULT_KILL_RESTORE && ++checkpoint->restored_pieces == fault->at)
        kill(getpid(), SIGKILL);
}

static int take_piece(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    struct transfer *transfer = context;
    offset -= transfer->start;
    int status = pass_hole(transfer, offset);
    if (!status && transfer->inspect)
        status = transfer->inspect(transfer->region, offset, bytes, length);
    if (!status)
        status = loader_put(&transfer->loader, offset, bytes, length);
    transfer->reached = offset + length;
    restore_count_piece(transfer->checkpoint, length);
    return status;
}

static int run_transfer(struct transfer *transfer, const char *name, uint64_t length)
{
    int status = store_read(transfer->checkpoint->store, name, transfer->start, length, take_piece,
                            transfer);
    if (!status)
        status = pass_hole(transfer, length);
    tracing_note_write(transfer->loader.view);
    return loader_finish(&transfer->loader, status);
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
    bool is_filled;             /* by a standby, which has also specialised */
    restore_inspector *inspect; /* or NULL */
};

static int restore_region(struct region *region, CUstream stream, struct manner manner)
{
    struct checkpoint *checkpoint = region->checkpoint;
    struct transfer transfer = {.checkpoint = checkpoint,
                                .loader = {.view = &region->view,
                                           .device = checkpoint->device,
                                           .handler = region->handler,
                                           .stream = stream},
                                .region = region,
                                .inspect = manner.inspect};
    struct object_facts object;
    int status = measure(region, &object);
    if (!status && object.size > 0 && !manner.is_filled)
        status = run_transfer(&transfer, region->name, object.size);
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

int restore_sparse_regions(struct checkpoint *checkpoint, CUstream stream,
                           restore_inspector *inspect)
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
    struct transfer transfer = {.checkpoint = checkpoint,
                                .loader = {.view = view, .device = device, .stream = stream},
                                .start = offset,
                                .zero_holes = true};
    struct reading reading;
    int status = begin(checkpoint, &reading, device, stream);
    if (status)
        return status;
    if (device)
        status = executor_specialise(device->executor, NULL, 0, NULL);
    if (!status)
        status = run_transfer(&transfer, name, view->layout.bytes);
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
