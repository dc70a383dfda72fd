/* A caller's view, checked and copied. */
#ifndef CKPT_VIEW_H
#define CKPT_VIEW_H

#include <concordia.h>

#include "pkernel/plan_builder.h"

struct view {
    struct layout layout;
    bool on_device;
    uint64_t entry_bytes, entry_count;
};

int view_init(struct view *view, const struct concordia_view *given);
void view_free(struct view *view);

/* Between a host view and plain memory. A NULL `source` writes zeros. */
void view_gather(const struct view *view, uint64_t offset, void *target, uint64_t length);
void view_scatter(const struct view *view, uint64_t offset, const void *source, uint64_t length);

/* A host view's bytes: in place if they are contiguous, else gathered into `spare`. */
const void *view_bytes(const struct view *view, uint64_t offset, void *spare, uint64_t length);

#endif
