/*
 * Every hooked call passes the turnstile. While it is closed and empty, the program queues no work
 * and frees no memory, so that a commit can be taken for it, or it can be paused.
 */
#ifndef INTERPOSE_PROGRAM_TURNSTILE_H
#define INTERPOSE_PROGRAM_TURNSTILE_H

#include <stdatomic.h>
#include <stdbool.h>

#define TURNSTILE_CLOSED (1U << 31)

extern atomic_uint turnstile_state; /* that bit, and the number of calls under way */

static inline void turnstile_leave(void)
{
    turnstile_state--;
}

/* False: it is closed. */
static inline bool turnstile_try_enter(void)
{
    if (!(turnstile_state++ & TURNSTILE_CLOSED))
        return true;
    turnstile_leave();
    return false;
}

void turnstile_enter(void);

/* Closes it if it is open and empty. Never waits. */
bool turnstile_try_close(void);

/* Closes it as soon as nobody else has. Calls that are under way go on. */
void turnstile_close(void);
bool turnstile_is_empty(void);

/* By the thread that closed it. */
void turnstile_open(void);

#endif
