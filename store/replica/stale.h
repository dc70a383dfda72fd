/* Ranges of objects, by name. Zeroed, the table is empty. */
#ifndef STORE_REPLICA_STALE_H
#define STORE_REPLICA_STALE_H

#include <stdbool.h>

#include "base/table.h"

struct range {
    uint64_t start, end;
};

struct stale_object {
    struct table_node node;
    struct range *ranges;
    size_t count, capacity;
    char name[];
};

int stale_add(struct table *stale, const char *name, uint64_t start, uint64_t end);
void stale_forget(struct table *stale, const char *name);
void stale_clear(struct table *stale);

/* Sorts its ranges, and joins those that meet. */
void stale_tidy(struct stale_object *object);

#endif
