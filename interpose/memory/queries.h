/* What the driver says of an address or a stream. */
#ifndef INTERPOSE_MEMORY_QUERIES_H
#define INTERPOSE_MEMORY_QUERIES_H

#include <cuda.h>
#include <stdbool.h>

/* At most one of these is true, and none if the driver does not answer. */
struct place {
    bool on_device, on_host, managed;
    CUdevice device;
};

struct place pointer_place(CUdeviceptr address);

/* Whether work queued there goes into a graph, and does not run. */
bool stream_only_records(CUstream stream);

#endif
