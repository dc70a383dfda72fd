/* A store's use of the GPU: its lane, and the log as the device sees it. */
#ifndef CKPT_DEVICE_H
#define CKPT_DEVICE_H

#include "ckpt/view.h"
#include "pkernel/lane.h"
#include "store/store.h"

struct device {
    struct executor *executor;
    struct store *store;
    struct lane lane;
    struct plan_builder builder;

    /* The registered parts of the log, in order. With none, payload passes through flights'
     * buffers. */
    struct pinned *windows;
    size_t window_count;

    _Atomic uint64_t needed_bytes; /* by the last epoch that found its grant too small */
};

/* Attaches to the current context. */
int device_open(struct store *store, struct device **device);

/* False: the GPU may still write to the log, which must stay mapped and leased. */
bool device_close(struct device *device);

/* Whether two offsets of the store are in one registration, which no copy may leave. */
bool device_shares_window(const struct device *device, uint64_t one, uint64_t other);

/* Checks that `bytes` at each address are allocated: a handler's fault would kill the program. */
int device_check_memory(struct device *device, const uint64_t *addresses, size_t count,
                        uint64_t bytes, const char *what);

/* Finds room for the builder's payload and a flight to carry it, and tells the plan where it is. */
int device_grant(struct device *device, struct grant *grant, struct flight **flight);

/* After a flight has finished: brings its payload into the grant, if it is not there. */
void device_land(struct device *device, const struct flight *flight, const struct grant *grant);

/* Copies the executor's counters into the store's. */
void device_publish_counters(struct device *device);

#endif
