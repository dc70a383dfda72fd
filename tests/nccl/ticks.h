/*
 * The watchdog counts time in its own wake-ups. Once a test has taken over its clock, it wakes only
 * when told to: so ten minutes take a moment, and a busy machine changes no outcome.
 */
#ifndef TESTS_NCCL_TICKS_H
#define TESTS_NCCL_TICKS_H

#include <stdint.h>

#define TICK_MS UINT64_C(50)
#define MINUTE_MS UINT64_C(60000)

/* Before the first communicator. */
void take_over_the_clock(void);

/* Returns when the watchdog has seen this much time go by. */
void let_pass(uint64_t ms);

#endif
