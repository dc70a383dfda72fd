/* What this process did, for --report. */
#ifndef LLM_REPORT_H
#define LLM_REPORT_H

#include <concordia.h>

#include "scheduler.h"

struct report {
    const char *device;
    uint64_t kv_bytes_per_token;
    uint64_t resumed_step, steps, tokens_generated, tokens_processed, state_bytes, decode_steps;
    double decode_seconds;
    bool decoding; /* the last step had no prompt tokens */
};

void report_step(struct report *report, const struct scheduler *scheduler,
                 const struct batch *batch, double seconds);

/* With no `store`, its counters are written as 0. */
void report_write(const struct report *report, concordia_store *store, const char *path);

#endif
