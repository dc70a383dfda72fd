#include "base/clock.h"

#include <errno.h>
#include <time.h>

#include "base/util.h"

#define SPIN_NS (20 * NS_PER_US)
#define LONGEST_PAUSE_NS NS_PER_MS

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

void clock_sleep(uint64_t duration)
{
    struct timespec left = clock_timespec(duration);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

uint64_t clock_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : clock_now() + (uint64_t)timeout_ms * NS_PER_MS;
}

uint64_t clock_pause(uint64_t start)
{
    uint64_t waited = clock_now() - start;
    return waited > SPIN_NS ? min_u64(max_u64(waited / 16, SPIN_NS), LONGEST_PAUSE_NS) : 0;
}

void clock_back_off(uint64_t start)
{
    uint64_t pause = clock_pause(start);
    if (pause)
        clock_sleep(pause);
}
