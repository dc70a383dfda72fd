/* Explicit changes: writes, truncates, drops and cache marks, gathered for the next commit. */
#include <inttypes.h>

#include "ckpt/checkpoint.h"

/* What an object will be once `ticket` is sealed, so that changes to it need not wait. */
struct projection {
    struct table_node node;
    struct prospect {
        uint64_t size;
        bool exists, is_cache;
    } prospect;
    bool is_new; /* the catalog may not count it yet */
    uint64_t ticket;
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
            checkpoint->new_objects -= ((struct projection *)node)->is_new;
            table_remove(table, node);
            free(node);
        }
    }
    if (table->count == 0)
        table_clear(table, free); /* or one large commit would slow every later walk */
}

/* Once it is sealed the catalog knows better, since a cache object may have been evicted. */
static int foresee(struct checkpoint *checkpoint, const char *name, struct prospect *prospect)
{
    const struct projection *projection = find_projection(checkpoint, name);
    if (projection && projection->ticket > checkpoint->sealer.sealed) {
        *prospect = projection->prospect;
        return CONCORDIA_OK;
    }
    struct object_facts facts;
    int status = store_stat(checkpoint->store, name, &facts);
    *prospect = (struct prospect){facts.size, status == CONCORDIA_OK, facts.is_cache};
    return status == CONCORDIA_NOT_FOUND ? CONCORDIA_OK : status;
}

static int check_object_limit(struct checkpoint *checkpoint)
{
    uint64_t limit = store_object_limit(checkpoint->store);
    if (store_object_count(checkpoint->store) + checkpoint->new_objects < limit)
        return CONCORDIA_OK;
    changes_forget(checkpoint, checkpoint->sealer.sealed);
    if (store_object_count(checkpoint->store) + checkpoint->new_objects < limit)
        return CONCORDIA_OK;
    return fail(CONCORDIA_FULL,
                "the store is full: one of its size holds at most %" PRIu64 " objects", limit);
}

static int foresee_writable(struct checkpoint *checkpoint, const char *name,
                            struct prospect *prospect)
{
    int status = foresee(checkpoint, name, prospect);
    if (!status && prospect->is_cache)
        return fail(
            CONCORDIA_INVALID,
            "\"%s\" is a cache object, which may go at any time; take it back or drop it first",
            name);
    return status || prospect->exists ? status : check_object_limit(checkpoint);
}

int changes_check_writable(struct checkpoint *checkpoint, const char *name)
{
    return foresee_writable(checkpoint, name, &(struct prospect){0});
}

static int project(struct checkpoint *checkpoint, const char *name, struct prospect before,
                   struct prospect after)
{
    struct projection *projection = find_projection(checkpoint, name);
    if (!projection)
        projection = table_add(&checkpoint->projections, offsetof(struct projection, name), name);
    if (!projection)
        return fail_memory();
    if (after.exists && !before.exists && !projection->is_new) {
        projection->is_new = true;
        checkpoint->new_objects++;
    }
    projection->prospect = after;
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
    struct prospect before;
    int status = foresee_writable(checkpoint, name, &before);
    uint64_t size = before.size, length = view->layout.bytes;
    if (offset == CONCORDIA_APPEND)
        offset = size;
    if (!status)
        status = check_end(name, offset, length);
    if (!status)
        status = checkpoint_admit_view(checkpoint, view);
    if (!status && view->on_device)
        status = executor_specialise(checkpoint->device->executor, NULL, 0, NULL);
    if (!status)
        status = project(
            checkpoint, name, before,
            (struct prospect){length ? max_u64(size, offset + length) : size, .exists = true});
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

static int add_change(struct checkpoint *checkpoint, enum record_type type, const char *name,
                      uint64_t value, struct prospect before, struct prospect after)
{
    int status = project(checkpoint, name, before, after);
    return status ? status
                  : epoch_add(&checkpoint->next, type, name, value, &(struct change *){NULL});
}

int changes_truncate(struct checkpoint *checkpoint, const char *name, uint64_t size)
{
    int status = check_changeable(checkpoint, name);
    if (status)
        return status;
    struct prospect before;
    status = check_end(name, size, 0);
    if (!status)
        status = foresee_writable(checkpoint, name, &before);
    if (!status)
        status = add_change(checkpoint, RECORD_TRUNCATE, name, size, before,
                            (struct prospect){size, .exists = true});
    return conclude(checkpoint, status);
}

int changes_drop(struct checkpoint *checkpoint, const char *name)
{
    struct prospect none = {0};
    int status = check_changeable(checkpoint, name);
    return status ? status
                  : conclude(checkpoint, add_change(checkpoint, RECORD_DROP, name, 0, none, none));
}

int changes_set_cache(struct checkpoint *checkpoint, const char *name, bool evictable)
{
    /* A mark in flight could take effect, and the object go, after the pin had found nothing. */
    if (!evictable)
        sealer_drain(&checkpoint->sealer);
    int status = check_changeable(checkpoint, name);
    if (status)
        return status;
    if (!evictable && !changes_are_uncommitted(checkpoint, name))
        store_pin(checkpoint->store, name);

    struct prospect before;
    status = foresee(checkpoint, name, &before);
    if (!status && !before.exists)
        return fail(CONCORDIA_NOT_FOUND, "the store has no object \"%s\"", name);
    if (!status && before.is_cache && evictable)
        store_touch(checkpoint->store, name);
    if (!status && before.is_cache != evictable)
        status = add_change(checkpoint, RECORD_CACHE, name, evictable, before,
                            (struct prospect){before.size, true, evictable});
    return conclude(checkpoint, status);
}
