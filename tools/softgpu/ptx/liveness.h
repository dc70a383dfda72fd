/* Finds the registers whose values must outlive a pause, from a trace of the function's text. */
#ifndef SOFTGPU_PTX_LIVENESS_H
#define SOFTGPU_PTX_LIVENESS_H

#include <stdbool.h>
#include <stddef.h>

enum event_kind {
    EVENT_READ,  /* of register `id` */
    EVENT_WRITE, /* certain, not guarded */
    EVENT_PAUSE,
    EVENT_RARE_PAUSE, /* number `id`, which threads seldom come to */
    EVENT_LABEL,
    EVENT_JUMP, /* possible, to label `id` */
    EVENT_GAP,  /* control never flows on from here */
};

struct trace {
    struct event *events;
    unsigned count, capacity;
};

void trace_add(struct trace *trace, enum event_kind kind, unsigned id);

/* A register that is live across a rare pause. */
struct crossing {
    unsigned pause, id;
};

struct liveness {
    bool *kept;                 /* by register: it is live across a pause that is not rare */
    struct crossing *crossings; /* of the other registers, by pause */
    size_t crossing_count, crossing_capacity;
};

/* Frees the trace. */
struct liveness trace_finish(struct trace *trace, unsigned registers, unsigned labels);
void liveness_free(struct liveness *liveness);

#endif
