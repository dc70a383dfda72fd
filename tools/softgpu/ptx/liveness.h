/* Finds the registers whose values must outlive a pause, from a trace of the function's text. */
#ifndef SOFTGPU_PTX_LIVENESS_H
#define SOFTGPU_PTX_LIVENESS_H

#include <stdbool.h>

enum event_kind {
    EVENT_READ,  /* of register `id` */
    EVENT_WRITE, /* certain, not guarded */
    EVENT_PAUSE,
    EVENT_LABEL,
    EVENT_JUMP, /* possible, to label `id` */
    EVENT_GAP,  /* control never flows on from here */
};

struct trace {
    struct event *events;
    unsigned count, capacity;
};

void trace_add(struct trace *trace, enum event_kind kind, unsigned id);

/* Sets kept[id] for each such register, and frees the trace. */
void trace_finish(struct trace *trace, unsigned registers, unsigned labels, bool *kept);

#endif
