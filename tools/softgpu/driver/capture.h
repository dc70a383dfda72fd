/* Stream capture, and the rules whose breach ruins it. */
#ifndef SOFTGPU_DRIVER_CAPTURE_H
#define SOFTGPU_DRIVER_CAPTURE_H

#include "tools/softgpu/driver/stream.h"

/* A point in a capture, which may since have ended. Captures count from 1. */
struct capture_mark {
    uint64_t capture;
    size_t node;
};

struct capture_mark capture_mark(CUstream stream);
struct capture *capture_find(struct capture_mark mark);

struct action;

/* Adds a node at the stream's point. */
CUresult capture_action(CUstream stream, const struct action *action);

/* The same from `work`, which it takes over; without any, it joins another point to the stream's.
 */
CUresult capture_record(CUstream stream, struct work *work, size_t joined);
CUresult capture_join(CUstream stream, struct capture_mark mark);

/* For a stream that is being destroyed. */
void capture_abandon(CUstream stream);

/* Returns `error`. The capture may be NULL. */
CUresult capture_ruin(struct capture *capture, CUresult error);

/* Each says whether some capture forbids a thing, and ruins those that do. */
bool capture_forbids_unsafe_call(void);
bool capture_forbids_waiting(CUcontext context);
bool capture_forbids_legacy(CUstream stream);

#endif
