#include "ckpt/region.h"

#include <inttypes.h>

#include "ckpt/audit.h"
#include "ckpt/checkpoint.h"
#include "ckpt/tracker.h"

#define GRANULE_DEFAULT_MAX 4096

static_assert(offsetof(struct region, node) == 0, "a node is cast to its region");

struct region *region_next(const struct checkpoint *checkpoint, const struct region *region)
{
    return (struct region *)table_next(&checkpoint->regions, (const struct table_node *)region);
}

/* A granule larger than an entry would log its neighbours with every token. */
static uint64_t default_granule(uint64_t entry_bytes)
{
    uint64_t granule = GRANULE_DEFAULT_MAX;
    while (granule > GRANULE_MIN && granule > entry_bytes)
        granule /= 2;
    return granule;
}

static int choose_unit(struct region *region, uint32_t granule)
{
    struct layout *layout = &region->view.layout;
    if (region->tracker < CONCORDIA_TRACK_DECLARED || region->tracker > CONCORDIA_TRACK_TRACED)
        return fail(CONCORDIA_INVALID, "there is no tracker %u", region->tracker);
    if (region_is_traced(region) && !region->view.on_device)
        return fail(CONCORDIA_INVALID,
                    "only device memory can be traced; host memory can be hashed");
    if (granule && !region_is_scanned(region))
        return fail(CONCORDIA_INVALID, "only hashed, shadow and traced regions have a granule");
    if (granule && (!is_power_of_two(granule) || granule < GRANULE_MIN || granule > GRANULE_MAX))
        return fail(CONCORDIA_INVALID, "the granule is %u, not a power of two from %d to %d",
                    granule, GRANULE_MIN, GRANULE_MAX);
    if (layout->bytes == 0)
        return fail(CONCORDIA_INVALID, "the view's entry_count is 0");

    layout->shape.unit_bytes = region->view.entry_bytes;
    if (!region_is_scanned(region))
        return CONCORDIA_OK;
    layout->shape.scanner = region->tracker == CONCORDIA_TRACK_SHADOW ? SCANNER_SHADOW
                            : region_is_traced(region)                ? SCANNER_TRACE
                                                                      : SCANNER_HASH;
    layout->shape.unit_bytes = granule ? granule : default_granule(region->view.entry_bytes);
    if (layout->bytes / layout->shape.unit_bytes >= INT32_MAX)
        return fail(CONCORDIA_INVALID, "it has over 2^31 granules; choose a larger one");
    return CONCORDIA_OK;
}

void region_free(struct region *region)
{
    table_remove(&region->checkpoint->regions, &region->node);
    audit_close(region);
    tracker_close(region);
    view_free(&region->view);
    free(region->pending.items);
    free(region->unsealed.items);
    free(region->marks);
    free(region);
}

static int create(struct checkpoint *checkpoint, const char *name,
                  const struct concordia_view *view, enum concordia_tracker tracker,
                  uint32_t granule, struct region **created)
{
    if (table_find(&checkpoint->regions, name))
        return fail(CONCORDIA_INVALID, "it is open already");
    if (changes_are_uncommitted(checkpoint, name))
        return fail(CONCORDIA_INVALID, "the object has explicit changes; commit them first");
    int status = store_may_write(checkpoint->store) ? changes_check_writable(checkpoint, name)
                                                    : CONCORDIA_OK;
    if (status)
        return status;
    struct region *region = table_add(&checkpoint->regions, offsetof(struct region, name), name);
    if (!region)
        return fail_memory();
    region->checkpoint = checkpoint;
    region->tracker = tracker;
    region->resend_after = NO_RESEND;

    status = view_init(&region->view, view);
    if (!status)
        status = choose_unit(region, granule);
    if (!status)
        status = checkpoint_admit_view(checkpoint, &region->view);
    if (!status)
        status = tracker_open(region);
    if (!status)
        status = audit_open(region);
    if (status)
        region_free(region);
    else
        *created = region;
    return status;
}

int region_open(struct checkpoint *checkpoint, const char *name, const struct concordia_view *view,
                enum concordia_tracker tracker, uint32_t granule, struct region **region)
{
    int status = create(checkpoint, name, view, tracker, granule, region);
    if (status)
        return fail(status, "cannot open the region \"%s\": %s", name, error_message());
    return CONCORDIA_OK;
}

/* After a drain, with no failure to acknowledge. */
static bool is_behind(const struct region *region)
{
    if (region->tracker == CONCORDIA_TRACK_DECLARED)
        return region->pending.count > 0 || region->mark_count > 0 || region->whole;
    return region->resend_after != NO_RESEND && (region->whole || region_is_scanned(region));
}

int region_close(struct region *region)
{
    struct sealer *sealer = &region->checkpoint->sealer;
    sealer_drain(sealer);
    int status = sealer_check(sealer);
    /* Otherwise the next epoch would quietly hold this object at an older step than the rest. */
    if (!status && region->restored && is_behind(region))
        status = sealer_refuse(sealer,
                               fail(CONCORDIA_VOID,
                                    "the region \"%s\" was closed with changes that are not sealed",
                                    region->name));
    region_free(region);
    return status;
}

static int check_markable(const struct region *region)
{
    if (region->tracker != CONCORDIA_TRACK_DECLARED)
        return fail(CONCORDIA_INVALID, "the region \"%s\" is not declared, so takes no marks",
                    region->name);
    return CONCORDIA_OK;
}

/* A mark that finds no memory must not be lost, so it stands for the whole region. */
static void add_pending(struct region *region, uint64_t start, uint64_t end)
{
    region->whole |= ranges_add(&region->pending, start, end) != CONCORDIA_OK;
}

int region_mark(struct region *region, uint64_t first_entry, uint64_t count)
{
    const struct view *view = &region->view;
    int status = check_markable(region);
    if (status)
        return status;
    if (first_entry > view->entry_count || count > view->entry_count - first_entry)
        return fail(CONCORDIA_INVALID,
                    "cannot mark %" PRIu64 " entries from %" PRIu64
                    " in \"%s\", which has %" PRIu64,
                    count, first_entry, region->name, view->entry_count);
    if (count > 0)
        add_pending(region, first_entry * view->entry_bytes,
                    (first_entry + count) * view->entry_bytes);
    return CONCORDIA_OK;
}

int region_mark_device(struct region *region, uint64_t array, uint64_t count, uint32_t width)
{
    int status = check_markable(region);
    if (status)
        return status;
    if (!region->view.on_device)
        return fail(CONCORDIA_INVALID, "the region \"%s\" is not on the device", region->name);
    if ((width != 4 && width != 8) || array % width != 0)
        return fail(CONCORDIA_INVALID, "marks must be aligned integers of 4 or 8 bytes");
    if (count > INT32_MAX || region->view.entry_count > INT32_MAX ||
        array > UINT64_MAX - count * width)
        return fail(CONCORDIA_INVALID, "marks on the device are limited to 2^31 entries");
    status = device_check_memory(region->checkpoint->device, &array, 1, count * width,
                                 "the array of marks");
    if (status || count == 0)
        return status;
    if (array_reserve(&region->marks, &region->mark_capacity, region->mark_count + 1,
                      sizeof *region->marks))
        region->marks[region->mark_count++] = (struct device_mark){array, (uint32_t)count, width};
    else
        region->whole = true;
    return CONCORDIA_OK;
}

int region_extend(struct region *region)
{
    return epoch_add(&region->checkpoint->next, RECORD_TRUNCATE, region->name,
                     region->view.layout.bytes, &(struct change *){NULL});
}

static int contribute_ranges(struct region *region, struct epoch *epoch, const struct range *ranges,
                             size_t count)
{
    struct checkpoint *checkpoint = region->checkpoint;
    struct change *change;
    int status = epoch_add(epoch, RECORD_WRITE, region->name, 0, &change);
    if (status)
        return status;
    if (!region->view.on_device)
        return change_copy(change, checkpoint->store, &region->view, ranges, count);
    return change_plan(change, &checkpoint->device->builder, &region->view, region->handler, ranges,
                       count);
}

static int follow_job(struct region *region, struct epoch *epoch)
{
    struct change *change;
    int status = epoch_add(epoch, RECORD_WRITE, region->name, 0, &change);
    if (!status)
        change_follow_job(change, &region->checkpoint->device->builder);
    return status;
}

static enum job_kind choose_scan(const struct region *region)
{
    if (region->whole)
        return JOB_WHOLE;
    if (region->is_unproven)
        return JOB_SCAN;
    return region_is_traced(region) && tracing_vouches_for(region) ? JOB_TRACED : JOB_SCAN;
}

static int contribute_scan(struct region *region, struct epoch *epoch, enum job_kind kind)
{
    struct device *device = region->checkpoint->device;
    /* It could wake and overwrite a hash, after which a change would go unseen. */
    if (executor_is_stuck(device->executor))
        return fail(CONCORDIA_BUSY,
                    "the region \"%s\" cannot be scanned while the executor is stuck",
                    region->name);
    int status = plan_add_scan(&device->builder, &region->view.layout, region->handler, kind,
                               &region->scan, region->resend_after);
    device->builder.likely_bytes += region->likely_bytes;
    return status ? status : follow_job(region, epoch);
}

static int contribute_marks(struct region *region, struct epoch *epoch)
{
    ranges_merge(&region->pending);
    int status = CONCORDIA_OK;
    if (region->pending.count > 0)
        status = contribute_ranges(region, epoch, region->pending.items, region->pending.count);
    for (size_t i = 0; i < region->mark_count && !status; i++) {
        const struct device_mark *mark = &region->marks[i];
        status = plan_add_index(&region->checkpoint->device->builder, &region->view.layout,
                                region->handler, mark->array, mark->count, mark->width);
        if (!status)
            status = follow_job(region, epoch);
    }
    return status ? status : ranges_move(&region->unsealed, &region->pending, epoch->ticket);
}

int region_contribute(struct region *region, struct epoch *epoch)
{
    bool scans_on_device = region_is_scanned(region) && region->view.on_device;
    if (region_is_scanned(region) && !scans_on_device)
        tracker_scan_host(region, add_pending);
    ranges_forget(&region->unsealed, region->checkpoint->sealer.sealed);

    int status;
    enum job_kind kind = choose_scan(region);
    if (scans_on_device)
        status = contribute_scan(region, epoch, kind);
    else if (region->whole)
        status =
            contribute_ranges(region, epoch, &(struct range){0, region->view.layout.bytes, 0}, 1);
    else
        status = contribute_marks(region, epoch);
    /* There is nothing to check where everything was hashed or logged. */
    if (!status)
        status = audit_contribute(region, epoch,
                                  region_is_traced(region) ? kind == JOB_TRACED : !region->whole);
    if (status)
        return status;

    /* The host never learns which entries a void epoch's device arrays named. */
    if (region->whole || region->mark_count > 0)
        region->whole_ticket = epoch->ticket;
    region->whole = false;
    region->is_unproven = false;
    region->likely_bytes = 0;
    region->resend_after = NO_RESEND;
    region->pending.count = region->mark_count = 0;
    return CONCORDIA_OK;
}

void region_forget_device_marks(struct region *region)
{
    region->whole |= region->mark_count > 0;
    region->mark_count = 0;
}

void region_resend(struct region *region, uint64_t sealed)
{
    region_forget_device_marks(region);
    ranges_forget(&region->unsealed, sealed);
    for (size_t i = 0; i < region->unsealed.count; i++)
        add_pending(region, region->unsealed.items[i].start, region->unsealed.items[i].end);
    region->unsealed.count = 0;
    region->whole |= region->whole_ticket > sealed;
    region->whole_ticket = 0;
    region->resend_after = sealed;
}
