#include "interpose/memory/spans.h"

#include <search.h>
#include <stddef.h>

/* Overlapping ranges compare equal, so a search for a range finds an item within it. */
static int compare(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

void *spans_find(const struct spans *spans, struct span span)
{
    void **found = span.start < span.end ? tfind(&span, &spans->root, compare) : NULL;
    return found ? *found : NULL;
}

void *spans_find_first(const struct spans *spans, struct span span)
{
    struct span *first = NULL;
    for (struct span *item; (item = spans_find(spans, span)); span.end = item->start)
        first = item;
    return first;
}

bool spans_add(struct spans *spans, struct span *item)
{
    struct span **found = item->start < item->end ? tsearch(item, &spans->root, compare) : NULL;
    return found && *found == item;
}

void spans_remove(struct spans *spans, struct span *item)
{
    tdelete(item, &spans->root, compare);
}
