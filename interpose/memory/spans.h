/* A balanced tree of ranges that do not overlap. A handle is a range of one. Zeroed: empty. */
#ifndef INTERPOSE_MEMORY_SPANS_H
#define INTERPOSE_MEMORY_SPANS_H

#include <stdbool.h>
#include <stdint.h>

/* The first member of whatever the tree holds. */
struct span {
    uint64_t start, end;
};

struct spans {
    void *root;
};

/* Cut short if it would wrap round. */
static inline struct span span_of(uint64_t start, uint64_t bytes)
{
    return (struct span){start, bytes > UINT64_MAX - start ? UINT64_MAX : start + bytes};
}

/* Any item that overlaps `span`, or the lowest. NULL: there is none. */
void *spans_find(const struct spans *spans, struct span span);
void *spans_find_first(const struct spans *spans, struct span span);

/* False: no memory, or it overlaps another. */
bool spans_add(struct spans *spans, struct span *item);
void spans_remove(struct spans *spans, struct span *item);

#endif
