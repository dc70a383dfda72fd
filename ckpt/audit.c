#include "ckpt/audit.h"

#include <inttypes.h>

#include "ckpt/checkpoint.h"
#include "ckpt/tracker.h"

#define REPORTS_MAX 20 /* after which only the counter tells */

/* Granules that straddled entries would let a marked entry vouch for its neighbour. */
static uint64_t granule_within(uint64_t entry_bytes)
{
    for (uint64_t granule = min_u64(entry_bytes, GRANULE_MAX); granule >= GRANULE_MIN; granule--)
        if (entry_bytes % granule == 0)
            return granule;
    return min_u64(entry_bytes, GRANULE_MIN);
}

int audit_open(struct region *region)
{
    bool declared = region->tracker == CONCORDIA_TRACK_DECLARED;
    if (!region->checkpoint->settings.audit || !store_may_write(region->checkpoint->store) ||
        !(declared || region_is_traced(region)))
        return CONCORDIA_OK;
    struct region *auditor = region->auditor = malloc(sizeof *auditor);
    if (!auditor)
        return fail_memory();
    /* The view's arrays stay the region's. */
    *auditor = (struct region){
        .checkpoint = region->checkpoint, .view = region->view, .tracker = CONCORDIA_TRACK_HASHED};
    struct layout *layout = &auditor->view.layout;
    layout->shape.scanner = SCANNER_HASH;
    if (declared)
        layout->shape.unit_bytes = granule_within(region->view.entry_bytes);
    if (layout->bytes / layout->shape.unit_bytes >= INT32_MAX)
        return fail(CONCORDIA_INVALID, "it has too many entries for CONCORDIA_AUDIT");
    if (auditor->view.on_device)
        executor_expect_any_scan(region->checkpoint->device->executor);
    return tracker_open(auditor);
}

void audit_close(struct region *region)
{
    if (!region->auditor)
        return;
    tracker_close(region->auditor);
    free(region->auditor->pending.items);
    free(region->auditor);
}

/* With no memory for it, a change goes unchecked. */
static void note_change(struct region *auditor, uint64_t start, uint64_t end)
{
    ranges_add(&auditor->pending, start, end);
}

static int list_on_host(struct region *auditor, struct change *change)
{
    auditor->pending.count = 0;
    tracker_scan_host(auditor, note_change);
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < auditor->pending.count && !status; i++) {
        const struct range *range = &auditor->pending.items[i];
        status = change_add_run(change, range->start, range->start, range->end - range->start);
    }
    return status;
}

int audit_contribute(struct region *region, struct epoch *epoch, bool judged)
{
    struct region *auditor = region->auditor;
    struct device *device = region->checkpoint->device;
    struct change *change;
    int status = auditor ? epoch_add(epoch, RECORD_WRITE, region->name, 0, &change) : CONCORDIA_OK;
    if (status || !auditor)
        return status;
    change->audit = (struct audit){.granule = auditor->view.layout.shape.unit_bytes,
                                   .judged = judged,
                                   .of_traced = region_is_traced(region)};
    if (!auditor->view.on_device)
        return list_on_host(auditor, change);
    status = plan_add_scan(&device->builder, &auditor->view.layout, auditor->handler, JOB_AUDIT,
                           &auditor->scan, NO_RESEND);
    if (!status)
        change_follow_job(change, &device->builder);
    return status;
}

/* What the epoch logs for the region, whose changes lie just ahead of its audit. */
static int list_logged(const struct epoch *epoch, const struct change *audit, struct ranges *logged)
{
    int status = CONCORDIA_OK;
    logged->count = 0;
    for (const struct change *change = audit;
         change-- > epoch->changes && strcmp(change->name, audit->name) == 0;)
        for (size_t i = 0; i < change->run_count && !status; i++)
            status = ranges_add(logged, change->runs[i].offset,
                                change->runs[i].offset + change->runs[i].length);
    ranges_merge(logged);
    return status;
}

struct misses {
    uint64_t granules, first_offset;
};

/* Both lists are in order. */
static struct misses find_misses(const struct change *audit, const struct ranges *logged)
{
    struct misses misses = {0};
    size_t next = 0;
    for (size_t i = 0; i < audit->run_count; i++) {
        const struct store_run *run = &audit->runs[i];
        for (uint64_t at = run->offset; at < run->offset + run->length;
             at += audit->audit.granule) {
            while (next < logged->count && logged->items[next].end <= at)
                next++;
            bool covered =
                next < logged->count && logged->items[next].start < at + audit->audit.granule;
            if (!covered && misses.granules++ == 0)
                misses.first_offset = at;
        }
    }
    return misses;
}

static int report(const struct change *audit, struct misses misses, uint64_t step,
                  const struct settings *settings)
{
    static atomic_uint reports;
    error_set("audit: by step %" PRIu64 ", %" PRIu64 " granule%s of \"%s\" had changed %s; "
              "the first is the %" PRIu64 " bytes at offset %" PRIu64,
              step, misses.granules, misses.granules == 1 ? "" : "s", audit->name,
              audit->audit.of_traced ? "with no traced write" : "without being marked",
              audit->audit.granule, misses.first_offset);
    if (settings->strict)
        die_strictly();
    if (reports++ < REPORTS_MAX)
        notice("%s", error_message());
    /* What is marked is the caller's to say, but tracing has promised all of the memory. */
    return audit->audit.of_traced
               ? fail(CONCORDIA_VOID, "the audit found a write to \"%s\" that tracing had missed",
                      audit->name)
               : CONCORDIA_OK;
}

int audit_judge(const struct epoch *epoch, struct store *store, const struct settings *settings)
{
    struct ranges logged = {0};
    int verdict = CONCORDIA_OK;
    bool judged = false;
    for (size_t i = 0; i < epoch->change_count; i++) {
        const struct change *change = &epoch->changes[i];
        if (!change->audit.judged || list_logged(epoch, change, &logged) != CONCORDIA_OK)
            continue;
        judged = true;
        struct misses misses = find_misses(change, &logged);
        store_count(store, COUNTER_AUDIT_MISSES, misses.granules);
        if (misses.granules > 0 && report(change, misses, epoch->step, settings))
            verdict = CONCORDIA_VOID;
    }
    free(logged.items);
    store_count(store, COUNTER_AUDITED_EPOCHS, judged);
    return verdict;
}
