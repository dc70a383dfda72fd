#include "pkernel/plan_builder.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#define PLAN_BYTES_MAX GIB /* keeps every offset within 32 bits */

static_assert(sizeof(struct plan_run) % WORD_BYTES == 0 &&
                  sizeof(struct address_range) % WORD_BYTES == 0,
              "pieces added one by one form an array");

void plan_reset(struct plan_builder *builder)
{
    *builder = (struct plan_builder){.jobs = builder->jobs,
                                     .job_capacity = builder->job_capacity,
                                     .data = builder->data,
                                     .data_capacity = builder->data_capacity};
}

void plan_free(struct plan_builder *builder)
{
    free(builder->jobs);
    free(builder->data);
    *builder = (struct plan_builder){0};
}

static size_t data_start(const struct plan_builder *builder)
{
    return whole_words(sizeof(struct plan) + builder->head.job_count * sizeof(struct job));
}

size_t plan_bytes(const struct plan_builder *builder)
{
    return data_start(builder) + builder->data_bytes;
}

static int check_size(const struct plan_builder *builder, uint64_t more)
{
    if (plan_bytes(builder) + builder->scratch_bytes + more <= PLAN_BYTES_MAX)
        return CONCORDIA_OK;
    return fail(CONCORDIA_BUSY, "the commit has so many pieces that listing them takes over %s",
                size_text(PLAN_BYTES_MAX).text);
}

/* With NULL `bytes`, the room is left zeroed. */
static int add_data(struct plan_builder *builder, const void *bytes, size_t length,
                    uint32_t *offset)
{
    *offset = (uint32_t)builder->data_bytes;
    size_t padded = whole_words(length);
    int status = check_size(builder, padded);
    if (status || length == 0)
        return status;
    if (!array_reserve(&builder->data, &builder->data_capacity, builder->data_bytes + padded, 1))
        return fail_memory();
    memset(builder->data + *offset, 0, padded);
    if (bytes)
        memcpy(builder->data + *offset, bytes, length);
    builder->data_bytes += padded;
    return CONCORDIA_OK;
}

static int add_job(struct plan_builder *builder, const struct layout *layout, struct job job)
{
    job.shape = layout->shape;
    job.bytes = layout->bytes;
    job.span = layout->span;
    job.base_count = layout->base_count;
    int status =
        add_data(builder, layout->bases, layout->base_count * sizeof *layout->bases, &job.bases);
    if (!status)
        status = add_data(builder, layout->block_table,
                          layout->block_count * sizeof *layout->block_table, &job.block_table);
    if (status)
        return status;
    if (!array_reserve(&builder->jobs, &builder->job_capacity, builder->head.job_count + 1,
                       sizeof job))
        return fail_memory();
    job.runs = (uint32_t)builder->data_bytes;
    builder->jobs[builder->head.job_count++] = job;
    return CONCORDIA_OK;
}

int plan_add_runs(struct plan_builder *builder, const struct layout *layout, uint32_t handler)
{
    return add_job(builder, layout, (struct job){.kind = JOB_RUNS, .handler = handler});
}

int plan_add_run(struct plan_builder *builder, uint64_t offset, uint64_t length)
{
    struct job *job = &builder->jobs[builder->head.job_count - 1];
    struct plan_run run = {offset, builder->head.payload_bytes, length, job->tiles};
    uint32_t placed;
    int status = add_data(builder, &run, sizeof run, &placed);
    if (status)
        return status;
    job->run_count++;
    job->tiles += divide_up(length, TILE_BYTES);
    builder->head.payload_bytes += whole_words(length);
    builder->certain_bytes += whole_words(length);
    builder->possible_bytes += whole_words(length);
    return CONCORDIA_OK;
}

static uint64_t list_bytes(uint64_t units)
{
    return whole_words(units * sizeof(uint32_t));
}

int plan_add_index(struct plan_builder *builder, const struct layout *layout, uint32_t handler,
                   uint64_t index, uint32_t count, uint32_t width)
{
    uint64_t units_bytes;
    if (__builtin_mul_overflow(whole_words(layout->shape.unit_bytes), count, &units_bytes) ||
        units_bytes > UINT64_MAX / 4)
        return fail(CONCORDIA_FULL, "%u marked entries are more than any store holds", count);
    int status = check_size(builder, list_bytes(count));
    if (!status)
        status = add_job(builder, layout,
                         (struct job){.kind = JOB_INDEX,
                                      .handler = handler,
                                      .index = index,
                                      .index_count = count,
                                      .index_width = width,
                                      .index_list = builder->scratch_bytes});
    if (status)
        return status;
    builder->scratch_bytes += list_bytes(count);
    /* Padding is rare, and an epoch that is void for want of room forgets which entries it had. */
    builder->certain_bytes += units_bytes + list_bytes(count);
    builder->possible_bytes += units_bytes + list_bytes(count);
    builder->selects = true;
    return CONCORDIA_OK;
}

int plan_add_scan(struct plan_builder *builder, const struct layout *layout, uint32_t handler,
                  enum job_kind kind, const struct scan_state *state, uint64_t resend_after)
{
    uint64_t units = divide_up(layout->bytes, layout->shape.unit_bytes);
    uint64_t bytes = units * layout->shape.unit_bytes + list_bytes(units);
    builder->certain_bytes += kind == JOB_WHOLE ? bytes : kind == JOB_AUDIT ? list_bytes(units) : 0;
    builder->possible_bytes += bytes;
    builder->scanned_bytes += kind == JOB_TRACED ? 0 : layout->bytes;
    builder->scans = builder->selects = true;
    builder->scans_any_shape |= handler == 0;
    return add_job(
        builder, layout,
        (struct job){
            .kind = kind, .handler = handler, .scan = *state, .resend_after = resend_after});
}

int plan_add_written(struct plan_builder *builder, uint64_t start, uint64_t end)
{
    uint32_t placed;
    int status = add_data(builder, &(struct address_range){start, end},
                          sizeof(struct address_range), &placed);
    if (!status && builder->head.written_count++ == 0)
        builder->head.written = placed;
    return status;
}

int plan_add_segments(struct plan_builder *builder, size_t count, uint64_t **addresses)
{
    int status = add_data(builder, NULL, count * sizeof **addresses, &builder->head.segments);
    if (!status)
        *addresses = (uint64_t *)(builder->data + builder->head.segments);
    return status;
}

void plan_add_landing(struct plan_builder *builder, void *host, size_t bytes, bool may_join)
{
    size_t count = builder->landing_count;
    if (bytes == 0 || count > LANDINGS_MAX)
        return;
    struct iovec *next = builder->landings + count;
    if (may_join && count > 0 && (char *)next[-1].iov_base + next[-1].iov_len == host)
        next[-1].iov_len += bytes;
    else if (builder->landing_count++ < LANDINGS_MAX)
        *next = (struct iovec){host, bytes};
}

void plan_write(const struct plan_builder *builder, struct plan *plan)
{
    memcpy(plan, &builder->head, sizeof *plan);
    plan->total_bytes = plan->payload_bytes;
    plan->data = (uint32_t)data_start(builder);
    plan->scratch = (uint32_t)plan_bytes(builder);
    memcpy(plan_jobs(plan), builder->jobs, plan->job_count * sizeof(struct job));
    memcpy(plan_data(plan, 0), builder->data, builder->data_bytes);
}
