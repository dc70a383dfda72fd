/* The runtime's own device and pinned memory. Each call parks, and needs the context current. */
#ifndef PKERNEL_MEMORY_H
#define PKERNEL_MEMORY_H

#include <stdbool.h>

#include "base/driver.h"

struct executor; /* NULL, for memory that is no executor's concern */

/* Host memory that the device can reach. It is our own mapping, so it outlives a lost context. */
struct pinned {
    void *host;
    CUdeviceptr device;
    size_t bytes;
};

/* Releasing leaks instead where it might wait for ever. Zero is ignored. */
int device_allocate(struct executor *executor, size_t bytes, CUdeviceptr *address);
void device_release(struct executor *executor, CUdeviceptr address);

/* Zeroed. */
int pinned_allocate(struct executor *executor, size_t bytes, struct pinned *pinned);
void pinned_release(struct executor *executor, struct pinned *pinned);

/* For memory that is mapped already. Unregistering returns false if it leaked. */
int pinned_register(struct executor *executor, void *host, size_t bytes, struct pinned *pinned);
bool pinned_unregister(struct executor *executor, const struct pinned *pinned);

#endif
