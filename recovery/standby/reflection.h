/* Keeping a region's memory in step with an object that another process writes. */
#ifndef RECOVERY_STANDBY_REFLECTION_H
#define RECOVERY_STANDBY_REFLECTION_H

#include "ckpt/checkpoint.h"

struct reflection {
    struct table_node node;
    struct region *region;
    struct ranges stale;  /* where the memory may not hold what the catalog says */
    struct ranges filled; /* where it no longer holds what the program put there */
    char name[];
};

/* Starts with all of it stale. */
int reflection_add(struct table *reflections, struct region *region);
void reflection_free(void *reflection);

int reflection_note_change(void *reflection, uint64_t start, uint64_t end);

/*
 * Reads what is stale, which after a failure still is. For device memory, in the context.
 * CONCORDIA_UNSUPPORTED: the object has lost bytes that were filled, which nothing can undo.
 */
int reflection_refresh(struct reflection *reflection, CUstream stream);

#endif
