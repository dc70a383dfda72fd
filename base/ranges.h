/* A list of ranges, such as the bytes that have yet to be sealed. Zeroed, it is empty. */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start, end;
    uint64_t ticket; /* the commit that carries it, once one does */
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

/* Adds a range that no commit carries yet. Repeats take no room for long. */
int ranges_add(struct ranges *ranges, uint64_t start, uint64_t end);

/* Sorts the ranges, and joins those that touch. */
void ranges_merge(struct ranges *ranges);

/* Moves all of `from` to the end of `to`, under a ticket. After a failure nothing has moved. */
int ranges_move(struct ranges *to, struct ranges *from, uint64_t ticket);

/* Removes the ranges of tickets up to `sealed`, from a list that is in ticket order. */
void ranges_forget(struct ranges *ranges, uint64_t sealed);

#endif
