/* One block that stays on the device as a resident executor would, and what waits for it. */
#ifndef PROBES_SPINNER_H
#define PROBES_SPINNER_H

#include <stdbool.h>

#include "base/clock.h"
#include "tools/bench/rig/gpu.h"

#define TRIAL_SPIN (200 * NS_PER_MS)

/* Returns once it is running. It leaves by itself after `limit` nanoseconds. */
void spinner_start(unsigned threads, unsigned shared_bytes, uint64_t limit);

/* Ends it by a store from the CPU. False: it had already left. */
bool spinner_stop(void);

struct trial {
    const char *name;
    CUresult (*prepare)(void); /* runs before each call, with no spinner; may be NULL */
    CUresult (*call)(void);    /* timed until gpu.stream has drained */
};

enum verdict {
    VERDICT_NONE,
    VERDICT_RUNS,
    VERDICT_WAITS
};

void trials_begin(void);

/* Times the call alone and beside a spinner of TRIAL_SPIN, and prints a row. */
enum verdict trial_run(const struct trial *trial);

#endif
