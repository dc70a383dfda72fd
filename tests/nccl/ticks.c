#include "tests/nccl/ticks.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_bool is_ours;
static _Atomic uint64_t granted_ms, slept_ms, wanted_ms;

static void nap(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 500000}, NULL);
}

static bool is_the_watchdog(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strcmp(name, "concordia-nccl") == 0;
}

/* Stands in for libc's, in the runtime too. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int nanosleep(const struct timespec *duration, struct timespec *left)
{
    /* A new thread may get here before its maker has named it, so it is asked twice. */
    int result = is_ours && is_the_watchdog() ? 0 : (int)syscall(SYS_nanosleep, duration, left);
    if (!is_ours || !is_the_watchdog())
        return result;
    wanted_ms = slept_ms + (uint64_t)duration->tv_nsec / 1000000;
    while (granted_ms < wanted_ms)
        nap();
    slept_ms = wanted_ms;
    return 0;
}

void take_over_the_clock(void)
{
    is_ours = true;
}

void let_pass(uint64_t ms)
{
    granted_ms += ms;
    while (wanted_ms <= granted_ms)
        nap();
}
