/* Reading an object into a view. No byte reaches the view before it has been verified. */
#ifndef RECOVERY_LOADER_H
#define RECOVERY_LOADER_H

#include "ckpt/checkpoint.h"
#include "recovery/batches.h"
#include "store/bulk.h"

/* Any field that is not wanted may be zero. The callbacks get offsets in the view. */
struct load {
    const char *name;
    uint64_t start; /* in the object, where the view begins */
    bool zeroes_holes;
    bool is_one_read; /* so that the device may be left to copy straight from the log */

    /* Hears of each piece in order, before it is verified or written. */
    int (*announce)(void *context, uint64_t offset, uint64_t length);
    /* Sees each piece verified, before it is written: in any order, on several threads at once. */
    store_reader *inspect;
    void *context;
};

struct loader {
    struct checkpoint *checkpoint;
    struct load load;
    struct bulk bulk;
    struct batches batches;
};

/* For a device view, use the loader in the context. It must not move. */
void loader_init(struct loader *loader, struct checkpoint *checkpoint, const struct view *view,
                 uint32_t handler, CUstream stream, struct load load);

/* Fills a part of the view. After a failure, only finish. */
int loader_read(struct loader *loader, uint64_t offset, uint64_t length);

/* Always call it, with the outcome so far. The writes are complete when it returns. */
int loader_finish(struct loader *loader, int status);

#endif
