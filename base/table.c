#include "base/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

#define PREFETCH_BUCKETS 16 /* in a large table, every node is a cache miss */

static size_t bucket_of(const struct table *table, uint64_t hash)
{
    return hash & (table->bucket_count - 1);
}

static void link_node(struct table *table, struct table_node *node)
{
    struct table_node **bucket = &table->buckets[bucket_of(table, node->hash)];
    node->next = *bucket;
    *bucket = node;
}

static bool grow(struct table *table)
{
    struct table grown = *table;
    grown.bucket_count = table->bucket_count ? table->bucket_count * 2 : 16;
    grown.buckets = calloc(grown.bucket_count, sizeof(void *));
    if (!grown.buckets)
        return false;
    for (size_t i = 0; i < table->bucket_count; i++) {
        if (i + PREFETCH_BUCKETS < table->bucket_count)
            __builtin_prefetch(table->buckets[i + PREFETCH_BUCKETS]);
        for (struct table_node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            link_node(&grown, node);
        }
    }
    free(table->buckets);
    *table = grown;
    return true;
}

struct table_node *table_find(const struct table *table, const char *name)
{
    if (table->count == 0)
        return NULL;
    uint64_t hash = hash64(name, strlen(name), 0);
    struct table_node *node = table->buckets[bucket_of(table, hash)];
    while (node && (node->hash != hash || strcmp(node->name, name) != 0))
        node = node->next;
    return node;
}

void *table_add(struct table *table, size_t name_offset, const char *name)
{
    size_t length = strlen(name);
    if (2 * table->count >= table->bucket_count && !grow(table))
        return NULL;
    struct table_node *node = calloc(1, name_offset + length + 1);
    if (!node)
        return NULL;
    node->name = memcpy((char *)node + name_offset, name, length + 1);
    node->hash = hash64(name, length, 0);
    link_node(table, node);
    table->count++;
    return node;
}

void table_remove(struct table *table, struct table_node *node)
{
    struct table_node **link = &table->buckets[bucket_of(table, node->hash)];
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
}

struct table_node *table_next(const struct table *table, const struct table_node *node)
{
    if (node && node->next)
        return node->next;
    for (size_t i = node ? bucket_of(table, node->hash) + 1 : 0; i < table->bucket_count; i++)
        if (table->buckets[i])
            return table->buckets[i];
    return NULL;
}

void table_clear(struct table *table, void (*release)(void *node))
{
    for (struct table_node *node = table_next(table, NULL), *next; node; node = next) {
        next = table_next(table, node);
        release(node);
    }
    free(table->buckets);
    *table = (struct table){0};
}
