/* A hash table from names to nodes that the caller embeds and owns. Zeroed, it is empty. */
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

/* `name` is not in the table yet, and outlives the node. */
int table_insert(struct table *table, struct table_node *node, const char *name);
void table_remove(struct table *table, struct table_node *node);

/* The node after `node` in no useful order, or the first if it is NULL. */
struct table_node *table_next(const struct table *table, const struct table_node *node);

/* Hands every node to `release`, and leaves the table empty. */
void table_clear(struct table *table, void (*release)(void *node));

#endif
