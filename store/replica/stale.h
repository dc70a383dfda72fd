/* Ranges of objects, by name. Zeroed, the table is empty. */
#ifndef STORE_REPLICA_STALE_H
#define STORE_REPLICA_STALE_H

#include "base/ranges.h"
#include "base/table.h"

struct stale_object {
    struct table_node node;
    struct ranges ranges;
    char name[];
};

int stale_add(struct table *stale, const char *name, uint64_t start, uint64_t end);
void stale_forget(struct table *stale, const char *name);
void stale_clear(struct table *stale);

#endif
