#include "interpose/code/handles.h"

#include <stdlib.h>

struct handle *_Atomic handle_buckets[1 << HANDLE_BUCKET_BITS];

static bool is_free_for(const struct handle *node, const struct context *context)
{
    const struct context *last = node->context;
    return !node->value && (last == context || (last && last->destroyed));
}

struct handle *handles_add(const void *value, const struct context *context, struct meaning is)
{
    if (!value)
        return NULL;
    struct handle *_Atomic *bucket = handle_bucket(value);
    struct handle *node = *bucket;
    while (node && !is_free_for(node, context))
        node = node->next;
    if (!node) {
        node = calloc(1, sizeof *node);
        if (!node)
            return NULL;
        node->context = context;
        node->next = *bucket;
        *bucket = node;
    }
    node->context = context;
    node->launched = 0;
    node->is = is;
    node->value = value;
    return node;
}

void handles_remove(const void *value)
{
    for (struct handle *node = *handle_bucket(value); node; node = node->next)
        if (node->value == value)
            node->value = NULL;
}

void handles_forget_launches(const void *value)
{
    for (struct handle *node = *handle_bucket(value); node; node = node->next)
        if (node->value == value)
            node->launched = 0;
}

void handles_remove_code(const struct code *code)
{
    for (unsigned i = 0; i < 1 << HANDLE_BUCKET_BITS; i++)
        for (struct handle *node = handle_buckets[i]; node; node = node->next)
            if (node->is.code == code)
                node->value = NULL;
}

void handles_remove_context(const struct context *context)
{
    for (unsigned i = 0; i < 1 << HANDLE_BUCKET_BITS; i++)
        for (struct handle *node = handle_buckets[i]; node; node = node->next)
            if (node->context == context || node->is.home == context)
                node->value = NULL;
}
