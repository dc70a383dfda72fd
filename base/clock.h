/* Time, in nanoseconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NEVER UINT64_MAX

uint64_t clock_now(void);  /* CLOCK_MONOTONIC, so comparable between processes */
uint64_t clock_wall(void); /* since 1970 */
void clock_sleep(uint64_t duration);

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* The clock_now() at which a timeout ends; NEVER if it is negative. */
uint64_t clock_deadline(int timeout_ms);

/* How long to pause in a wait that began at `start`: not at all at first, then ever longer. */
uint64_t clock_pause(uint64_t start);

/* Sleeps for that long. */
void clock_back_off(uint64_t start);

#endif
