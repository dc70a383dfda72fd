/* Writing verified bytes into a view: at once on the host, and in batches on the device. */
#ifndef RECOVERY_LOADER_H
#define RECOVERY_LOADER_H

#include "ckpt/device.h"

/* Set the first four and zero the rest. For a device view, call in the context. */
struct loader {
    const struct view *view;
    struct device *device;
    uint32_t handler;
    CUstream stream;

    struct flight *filling, *flying; /* the CPU fills one batch while the device takes the last */
    uint64_t run_offset, run_length; /* the run being filled, not in the plan yet */
};

/* A NULL `bytes` writes zeros. */
int loader_put(struct loader *loader, uint64_t offset, const void *bytes, uint64_t length);

/* Always call it, with the outcome so far. The writes are complete when it returns success. */
int loader_finish(struct loader *loader, int status);

#endif
