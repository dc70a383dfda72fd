#include "base/ranges.h"

#include "base/error.h"
#include "base/util.h"

static int compare_starts(const void *a, const void *b)
{
    uint64_t left = ((const struct range *)a)->start, right = ((const struct range *)b)->start;
    return (left > right) - (left < right);
}

void ranges_merge(struct ranges *ranges)
{
    if (ranges->count < 2)
        return;
    qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_starts);
    struct range *last = ranges->items;
    for (const struct range *next = last + 1; next < ranges->items + ranges->count; next++) {
        if (next->start <= last->end)
            last->end = max_u64(last->end, next->end);
        else
            *++last = *next;
    }
    ranges->count = (size_t)(last + 1 - ranges->items);
}

static int reserve(struct ranges *ranges, size_t count)
{
    return array_reserve(&ranges->items, &ranges->capacity, count, sizeof *ranges->items)
               ? CONCORDIA_OK
               : fail_memory();
}

int ranges_add(struct ranges *ranges, uint64_t start, uint64_t end)
{
    if (ranges->count > 0 && ranges->items[ranges->count - 1].end == start) {
        ranges->items[ranges->count - 1].end = end;
        return CONCORDIA_OK;
    }
    if (ranges->count == ranges->capacity) {
        /* Leaving half free keeps the cost of merging constant per range. */
        ranges_merge(ranges);
        int status = reserve(ranges, 2 * ranges->count + 1);
        if (status)
            return status;
    }
    ranges->items[ranges->count++] = (struct range){start, end, 0};
    return CONCORDIA_OK;
}

int ranges_move(struct ranges *to, struct ranges *from, uint64_t ticket)
{
    int status = reserve(to, to->count + from->count);
    if (status)
        return status;
    for (size_t i = 0; i < from->count; i++)
        to->items[to->count++] = (struct range){from->items[i].start, from->items[i].end, ticket};
    from->count = 0;
    return CONCORDIA_OK;
}

void ranges_forget(struct ranges *ranges, uint64_t sealed)
{
    size_t gone = 0;
    while (gone < ranges->count && ranges->items[gone].ticket <= sealed)
        gone++;
    ranges->count -= gone;
    if (gone)
        memmove(ranges->items, ranges->items + gone, ranges->count * sizeof *ranges->items);
}
