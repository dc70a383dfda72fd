#include "store/bulk.h"

#include "base/util.h"

#define THREAD_BYTES MIB       /* take several times as long as starting a thread */
#define TASK_BYTES (256 * KIB) /* and these as handing out a task */

struct work {
    struct bulk *bulk;
    const char *name;
    store_reader *reader;
    void *context;
    size_t parts_per_task;
};

int bulk_add(struct bulk *bulk, const struct extent *extent, void *copy)
{
    if (!array_reserve(&bulk->parts, &bulk->capacity, bulk->count + 1, sizeof *bulk->parts))
        return fail_memory();
    bulk->parts[bulk->count++] = (struct bulk_part){*extent, copy};
    bulk->bytes += extent_bytes(extent);
    return CONCORDIA_OK;
}

static int fetch_part(const struct work *work, struct fetcher *fetcher,
                      const struct bulk_part *part)
{
    const struct extent *extent = &part->extent;
    const unsigned char *bytes = part->copy;
    int status = part->copy ? fetcher_copy(fetcher, work->name, extent, part->copy)
                            : fetcher_get(fetcher, work->name, extent, &bytes);
    if (status || !work->reader)
        return status;
    return work->reader(work->context, extent_start(extent), bytes, extent_bytes(extent));
}

static int fetch_parts(void *context, unsigned member, size_t number)
{
    const struct work *work = context;
    struct bulk *bulk = work->bulk;
    struct fetcher *fetcher = &bulk->fetchers[member];
    fetcher->store = bulk->store;
    fetcher->in_place = bulk->in_place;
    size_t first = number * work->parts_per_task;
    size_t end = min_u64(first + work->parts_per_task, bulk->count);
    int status = CONCORDIA_OK;
    for (size_t i = first; i < end && !status; i++)
        status = fetch_part(work, fetcher, &bulk->parts[i]);
    return status;
}

int bulk_run(struct bulk *bulk, const char *name, store_reader *reader, void *context)
{
    if (bulk->count == 0)
        return CONCORDIA_OK;
    struct work work = {bulk, name, reader, context,
                        divide_up(bulk->count, bulk->bytes / TASK_BYTES + 1)};
    size_t tasks = divide_up(bulk->count, work.parts_per_task);
    bulk->bytes_ever += bulk->bytes;
    team_grow(&bulk->team, min_u64(tasks, bulk->bytes_ever / THREAD_BYTES));
    int status = team_run(&bulk->team, tasks, fetch_parts, &work);
    bulk->count = bulk->bytes = 0;
    return status;
}

void bulk_free(struct bulk *bulk)
{
    team_dismiss(&bulk->team);
    for (size_t i = 0; i < TEAM_MAX; i++)
        fetcher_free(&bulk->fetchers[i]);
    free(bulk->parts);
}
