/* What this process did, for --report. */
#ifndef LLM_REPORT_H
#define LLM_REPORT_H

#include <concordia.h>
#include <jansson.h>

#include "gpu.h"
#include "scheduler.h"

struct report {
    const char *device;
    uint64_t kv_bytes_per_token;
    uint64_t resumed_step, steps, tokens_generated, tokens_processed, state_bytes, decode_steps;
    double decode_seconds;
    json_t *step_seconds, *kernel_seconds; /* of each of those steps */
    CUevent kernels_began, kernels_ended;
    bool decoding; /* the last step had no prompt tokens */
};

/* Until this is called, steps are only counted. */
void report_start_timing(struct report *report);

/* Times the stream's work between the two. */
void report_before_kernels(const struct report *report, CUstream stream);
void report_after_kernels(const struct report *report, CUstream stream);

void report_step(struct report *report, const struct scheduler *scheduler,
                 const struct batch *batch, double seconds);

/* Ends the timing. With no `store`, its counters are written as 0. */
void report_write(const struct report *report, concordia_store *store, const char *path);

#endif
