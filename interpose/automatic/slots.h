/* Where automatic mode's stores go: one for each context. Callers take turns. */
#ifndef INTERPOSE_AUTOMATIC_SLOTS_H
#define INTERPOSE_AUTOMATIC_SLOTS_H

#include "interpose/automatic/mirror.h"

/* When its context ends, the next takes its place. */
struct slot {
    char *path; /* lasts for good */
    const struct context *context;
    struct mirror *mirror; /* NULL beside a context: its store could not be opened */
    bool is_ours;          /* this process has been the store's writer */
};

extern struct slots {
    struct slot *at;
    size_t count, capacity;
} slots;

/* NULL if the context has none. */
struct slot *slot_of(const struct context *context);

/* The first that has no context. `first_path` is NULL for the default. */
int slot_find_vacant(const char *first_path, struct slot **slot);

void slot_vacate(struct slot *slot);

#endif
