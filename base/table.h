/* A hash table from names to structs that start with a node. Zeroed, it is empty. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_node {
    struct table_node *next;
    const char *name;
    uint64_t hash;
};

struct table {
    struct table_node **buckets;
    size_t bucket_count, count;
};

struct table_node *table_find(const struct table *table, const char *name);

/*
 * Allocates and inserts a zeroed struct that starts with a node and ends, at `name_offset`, with a
 * copy of `name`, which is not in the table yet. NULL: no memory.
 */
void *table_add(struct table *table, size_t name_offset, const char *name);

/* The caller then frees the node. */
void table_remove(struct table *table, struct table_node *node);

/* The node after `node` in no useful order, or the first if it is NULL. */
struct table_node *table_next(const struct table *table, const struct table_node *node);

/* Hands every node to `release`, and leaves the table empty. */
void table_clear(struct table *table, void (*release)(void *node));

#endif
