#include "store/replica/stale.h"

#include "base/error.h"
#include "base/util.h"

static int compare_ranges(const void *a, const void *b)
{
    uint64_t first = ((const struct range *)a)->start, second = ((const struct range *)b)->start;
    return (first > second) - (first < second);
}

void stale_tidy(struct stale_object *object)
{
    if (object->count < 2)
        return;
    qsort(object->ranges, object->count, sizeof *object->ranges, compare_ranges);
    struct range *last = object->ranges;
    for (const struct range *range = last + 1; range < object->ranges + object->count; range++)
        if (range->start <= last->end)
            last->end = max_u64(last->end, range->end);
        else
            *++last = *range;
    object->count = (size_t)(last - object->ranges) + 1;
}

int stale_add(struct table *stale, const char *name, uint64_t start, uint64_t end)
{
    struct stale_object *object = (struct stale_object *)table_find(stale, name);
    if (!object && !(object = table_add(stale, offsetof(struct stale_object, name), name)))
        return fail_memory();
    if (object->count == object->capacity) {
        stale_tidy(object);
        /* Half of it stays free, so that it is seldom sorted. */
        if (!array_reserve(&object->ranges, &object->capacity, 2 * object->count + 1,
                           sizeof *object->ranges))
            return fail_memory();
    }
    object->ranges[object->count++] = (struct range){start, end};
    return CONCORDIA_OK;
}

static void release(void *node)
{
    free(((struct stale_object *)node)->ranges);
    free(node);
}

void stale_forget(struct table *stale, const char *name)
{
    struct table_node *node = table_find(stale, name);
    if (!node)
        return;
    table_remove(stale, node);
    release(node);
}

void stale_clear(struct table *stale)
{
    table_clear(stale, release);
}
