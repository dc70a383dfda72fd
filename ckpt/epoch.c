#include "ckpt/epoch.h"

#include "base/error.h"
#include "base/text.h"

void epoch_clear(struct epoch *epoch, struct store *store)
{
    for (size_t i = 0; i < epoch->change_count; i++) {
        struct change *change = &epoch->changes[i];
        free(change->name);
        free(change->runs);
        store_release(store, &change->grant, true);
        view_free(&change->view);
    }
    free(epoch->changes);
    store_release(store, &epoch->grant, !epoch->grant_at_risk);
    *epoch = (struct epoch){0};
}

int epoch_add(struct epoch *epoch, enum record_type type, const char *name, uint64_t offset,
              struct change **change)
{
    char *copy = strdup(name);
    if (!copy || !array_reserve(&epoch->changes, &epoch->change_capacity, epoch->change_count + 1,
                                sizeof **change)) {
        free(copy);
        return fail_memory();
    }
    *change = &epoch->changes[epoch->change_count++];
    **change = (struct change){.type = type, .name = copy, .offset = offset};
    return CONCORDIA_OK;
}

int change_add_run(struct change *change, uint64_t view_offset, uint64_t position, uint64_t length)
{
    struct store_run run = {change->offset + view_offset, position, length};
    if (change->run_count > 0) {
        struct store_run *last = &change->runs[change->run_count - 1];
        if (last->offset + last->length == run.offset &&
            last->position + last->length == position) {
            last->length += length;
            return CONCORDIA_OK;
        }
    }
    if (!array_reserve(&change->runs, &change->run_capacity, change->run_count + 1, sizeof run))
        return fail_memory();
    change->runs[change->run_count++] = run;
    return CONCORDIA_OK;
}

int change_copy(struct change *change, struct store *store, const struct view *view,
                const struct range *ranges, size_t count)
{
    uint64_t bytes = 0;
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < count && !status; i++) {
        status = change_add_run(change, ranges[i].start, bytes, ranges[i].end - ranges[i].start);
        bytes += round_up(ranges[i].end - ranges[i].start, PAYLOAD_ALIGNMENT);
    }
    if (!status)
        status = store_grant(store, bytes, bytes, &change->grant);
    if (status)
        return status;
    store_trim(store, &change->grant, bytes);

    for (size_t i = 0; i < change->run_count; i++) {
        const struct store_run *run = &change->runs[i];
        for (uint64_t done = 0, piece; done < run->length; done += piece) {
            unsigned char *target =
                store_payload(store, &change->grant, run->position + done, &piece);
            piece = min_u64(piece, run->length - done);
            view_gather(view, run->offset - change->offset + done, target, piece);
        }
    }
    return CONCORDIA_OK;
}

void change_follow_job(struct change *change, const struct plan_builder *builder)
{
    change->from_device = true;
    change->job = builder->head.job_count - 1;
}

int change_plan(struct change *change, struct plan_builder *builder, const struct view *view,
                uint32_t handler, const struct range *ranges, size_t count)
{
    int status = plan_add_runs(builder, &view->layout, handler);
    change_follow_job(change, builder);
    for (size_t i = 0; i < count && !status; i++) {
        uint64_t length = ranges[i].end - ranges[i].start;
        status = change_add_run(change, ranges[i].start, builder->head.payload_bytes, length);
        if (!status)
            status = plan_add_run(builder, ranges[i].start, length);
    }
    return status;
}

static int fail_results(void)
{
    return fail(CONCORDIA_DEVICE, "the executor returned results that cannot be right");
}

static int collect_units(const struct epoch *epoch, struct change *change, const struct job *job)
{
    uint64_t unit_bytes = job->shape.unit_bytes, stride = whole_words(unit_bytes);
    uint64_t payload = epoch->flight->plan->payload_bytes, total = epoch->flight->plan->total_bytes;
    uint64_t staged = job->kind == JOB_AUDIT ? 0 : job->units;
    if (job->position > payload || staged > (payload - job->position) / stride ||
        job->list_position > total || job->units > (total - job->list_position) / sizeof(uint32_t))
        return fail_results();

    int status = CONCORDIA_OK;
    for (uint64_t i = 0, contiguous; i < job->units && !status; i++) {
        uint32_t unit;
        memcpy(&unit,
               store_payload(epoch->device->store, &epoch->grant,
                             job->list_position + i * sizeof unit, &contiguous),
               sizeof unit);
        if (unit >= divide_up(job->bytes, unit_bytes))
            return fail_results();
        status = change_add_run(change, unit * unit_bytes, job->position + i * stride,
                                min_u64(unit_bytes, job->bytes - unit * unit_bytes));
    }
    return status;
}

int epoch_collect(struct epoch *epoch)
{
    const struct plan *plan = epoch->flight->plan;
    if (plan->outcome == OUTCOME_BAD_INDEX)
        return fail(CONCORDIA_INVALID, "a device array of marks names an entry beyond its region");
    if (plan->outcome == OUTCOME_NO_ROOM) {
        epoch->device->needed_bytes = plan->total_bytes;
        return fail(CONCORDIA_FULL, "the epoch needs %s of the store, and was granted %s",
                    size_text(plan->total_bytes).text, size_text(plan->capacity).text);
    }
    if (plan->total_bytes > epoch->grant.bytes || plan->payload_bytes > plan->total_bytes)
        return fail_results();
    epoch->device->needed_bytes = 0;
    device_land(epoch->device, epoch->flight, &epoch->grant);

    int status = CONCORDIA_OK;
    for (size_t i = 0; i < epoch->change_count && !status; i++) {
        struct change *change = &epoch->changes[i];
        const struct job *job = &plan_jobs(plan)[change->job];
        if (change->from_device && job->kind != JOB_RUNS)
            status = collect_units(epoch, change, job);
    }
    return status;
}

uint64_t epoch_staged_bytes(const struct epoch *epoch)
{
    uint64_t bytes = epoch->grant.staged && epoch->grant_trimmed ? epoch->grant.bytes : 0;
    for (size_t i = 0; i < epoch->change_count; i++)
        bytes += epoch->changes[i].grant.staged ? epoch->changes[i].grant.bytes : 0;
    return bytes;
}

int epoch_append(const struct epoch *epoch, struct store *store)
{
    struct store_change *changes = calloc(epoch->change_count + 1, sizeof *changes);
    if (!changes)
        return fail_memory();
    size_t count = 0;
    for (size_t i = 0; i < epoch->change_count; i++) {
        const struct change *change = &epoch->changes[i];
        if (change->audit.granule || (change->from_device && change->run_count == 0))
            continue; /* an audit, or a scan that found nothing */
        changes[count++] =
            (struct store_change){.type = change->type,
                                  .name = change->name,
                                  .value = change->offset,
                                  .grant = change->from_device ? &epoch->grant : &change->grant,
                                  .runs = change->runs,
                                  .run_count = change->run_count};
    }
    int status = store_append(store, changes, count);
    free(changes);
    return status;
}
