/*
 * A map from the driver's handles to what is known of them. Finding takes no lock. Whoever adds or
 * removes must keep others from doing so, as interpose/code/registry.h's lock does.
 */
#ifndef INTERPOSE_CODE_HANDLES_H
#define INTERPOSE_CODE_HANDLES_H

#include <stddef.h>
#include <stdint.h>

#include "interpose/program/contexts.h"

struct code;
struct kernel;

/* Under no context, this says what the handle is. Under one, it says how a launch there counts. */
struct meaning {
    struct code *code;     /* NULL if the handle was never seen created */
    struct kernel *kernel; /* NULL for a module or a library */
    struct context *home;  /* NULL for a CUlibrary or a CUkernel, which are in every context */
    const char *opaque;    /* under a context: as kernel_prepare returns it */
};

/* Never freed. It keeps its meaning for as long as the program may use the handle. */
struct handle {
    const void *_Atomic value; /* NULL while vacant */
    const struct context *_Atomic context;
    struct handle *next;
    _Atomic uint64_t launched; /* the seen_generation() of its last launch, or 0 */
    struct meaning is;
};

#define HANDLE_BUCKET_BITS 12

/* A node never leaves its chain, so a reader is never led astray. It is vacated and used again. */
extern struct handle *_Atomic handle_buckets[1 << HANDLE_BUCKET_BITS];

static inline struct handle *_Atomic *handle_bucket(const void *value)
{
    uint64_t mixed = (uintptr_t)value * UINT64_C(0x9e3779b97f4a7c15);
    return &handle_buckets[mixed >> (64 - HANDLE_BUCKET_BITS)];
}

static inline struct handle *handles_find(const void *value, const struct context *context)
{
    /* A node keeps its context for as long as that lives, so the value must be read second. */
    for (struct handle *node = *handle_bucket(value); node && value; node = node->next)
        if (node->context == context && node->value == value)
            return node;
    return NULL;
}

/* It must not be there yet. NULL: no memory, or `value` is NULL. */
struct handle *handles_add(const void *value, const struct context *context, struct meaning is);

/* In every context. The second needs no lock. */
void handles_remove(const void *value);
void handles_forget_launches(const void *value);

void handles_remove_code(const struct code *code);
void handles_remove_context(const struct context *context);

#endif
