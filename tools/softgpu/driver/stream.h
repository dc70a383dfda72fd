/* Streams: the order among their operations, and the legacy stream's among streams. */
#ifndef SOFTGPU_DRIVER_STREAM_H
#define SOFTGPU_DRIVER_STREAM_H

#include <pthread.h>

#include "tools/softgpu/driver/context.h"

struct CUstream_st {
    struct object object;
    CUcontext context;
    CUstream next; /* in its context, where a destroyed stream stays until its work is done */
    bool destroyed;
    unsigned id, flags, queue;
    int priority;
    struct operation *last;

    CUstream alias; /* CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, for a default stream */
    pthread_t thread;

    struct capture *capture;
    size_t last_node; /* in the capture */
};

/* The stream that a handle means in the current call, or NULL. */
CUstream stream_find(CUstream handle);

/* Queues `work` behind `after`, or records it in a capture. It takes over `work`, come what may. */
CUresult stream_submit(CUstream stream, struct work *work, struct operation *after);

/* The same from a handle; if `wait` is set and the stream is not capturing, until it has run. */
CUresult submit(CUstream handle, struct work *work, bool wait);

void streams_forget_finished(CUcontext context);

#endif
