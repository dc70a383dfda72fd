/* Explicit changes: writes, truncates and drops, gathered for the next commit. */
#include <inttypes.h>

#include "ckpt/checkpoint.h"

/* The size that an object will have once `ticket` is sealed, so that appends need not wait. */
struct projection {
    struct table_node node;
    uint64_t size, ticket;
    char name[];
};

static struct projection *find_projection(const struct checkpoint *checkpoint, const char *name)
{
    return (struct projection *)table_find(&checkpoint->projections, name);
}

bool changes_are_uncommitted(const struct checkpoint *checkpoint, const char *name)
{
    const struct projection *projection = find_projection(checkpoint, name);
    return projection && projection->ticket > checkpoint->sealer.submitted;
}

void changes_forget(struct checkpoint *checkpoint, uint64_t ticket)
{
    struct table *table = &checkpoint->projections;
    for (struct table_node *node = table_next(table, NULL), *next; node; node = next) {
        next = table_next(table, node);
        if (((struct projection *)node)->ticket <= ticket) {
            table_remove(table, node);
            free(node);
        }
    }
    if (table->count == 0)
        table_clear(table, free); /* or one large commit would slow every later walk */
}

static int projected_size(struct checkpoint *checkpoint, const char *name, uint64_t *size)
{
    const struct projection *projection = find_projection(checkpoint, name);
    if (projection) {
        *size = projection->size;
        return CONCORDIA_OK;
    }
    int status = store_size(checkpoint->store, name, size, NULL);
    return status == CONCORDIA_NOT_FOUND ? CONCORDIA_OK : status;
}

static int project(struct checkpoint *checkpoint, const char *name, uint64_t size)
{
    struct projection *projection = find_projection(checkpoint, name);
    if (!projection)
        projection = table_add(&checkpoint->projections, offsetof(struct projection, name), name);
    if (!projection)
        return fail_memory();
    projection->size = size;
    projection->ticket = checkpoint->sealer.submitted + 1;
    return CONCORDIA_OK;
}

static int check_changeable(struct checkpoint *checkpoint, const char *name)
{
    if (table_find(&checkpoint->regions, name))
        return fail(CONCORDIA_INVALID, "\"%s\" is a region; close it before changing the object",
                    name);
    int status = sealer_check(&checkpoint->sealer);
    if (status)
        store_count(checkpoint->store, COUNTER_REFUSED, 1);
    return status;
}

/* An epoch is all or nothing, so a change that fails takes the others with it. */
static int conclude(struct checkpoint *checkpoint, int status)
{
    return status && status != CONCORDIA_INVALID ? sealer_refuse(&checkpoint->sealer, status)
                                                 : status;
}

static int check_end(const char *name, uint64_t offset, uint64_t length)
{
    if (offset > OBJECT_BYTES_MAX - length)
        return fail(CONCORDIA_INVALID,
                    "%" PRIu64 " bytes at offset %" PRIu64 " of \"%s\" would end beyond 2^62",
                    length, offset, name);
    return CONCORDIA_OK;
}

/* Takes over a device view. */
static int add_write(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                     struct view *view)
{
    uint64_t size, length = view->layout.bytes;
    int status = projected_size(checkpoint, name, &size);
    if (offset == CONCORDIA_APPEND)
        offset = size;
    if (!status)
        status = check_end(name, offset, length);
    if (!status)
        status = checkpoint_admit_view(checkpoint, view);
    if (!status && view->on_device)
        status = executor_specialise(checkpoint->device->executor, NULL, 0, NULL);
    if (!status)
        status = project(checkpoint, name, length ? max_u64(size, offset + length) : size);
    struct change *change;
    if (!status)
        status = epoch_add(&checkpoint->next, RECORD_WRITE, name, offset, &change);
    if (status || length == 0)
        return status;
    if (!view->on_device)
        return change_copy(change, checkpoint->store, view, &(struct range){0, length, 0}, 1);

    change->view = *view;
    *view = (struct view){0};
    return CONCORDIA_OK;
}

int changes_write(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                  const struct concordia_view *given)
{
    int status = check_changeable(checkpoint, name);
    if (status)
        return status;
    struct view view;
    status = view_init(&view, given);
    if (!status)
        status = add_write(checkpoint, name, offset, &view);
    view_free(&view);
    return conclude(checkpoint, status);
}

static int add_resize(struct checkpoint *checkpoint, enum record_type type, const char *name,
                      uint64_t size)
{
    int status = check_changeable(checkpoint, name);
    if (status)
        return status;
    struct change *change;
    status = check_end(name, size, 0);
    if (!status)
        status = project(checkpoint, name, size);
    if (!status)
        status = epoch_add(&checkpoint->next, type, name, size, &change);
    return conclude(checkpoint, status);
}

int changes_truncate(struct checkpoint *checkpoint, const char *name, uint64_t size)
{
    return add_resize(checkpoint, RECORD_TRUNCATE, name, size);
}

int changes_drop(struct checkpoint *checkpoint, const char *name)
{
    return add_resize(checkpoint, RECORD_DROP, name, 0);
}
