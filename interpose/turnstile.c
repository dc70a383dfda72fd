#include "interpose/turnstile.h"

#include <pthread.h>
#include <stdatomic.h>

#define CLOSED (1U << 31)

static atomic_uint state; /* CLOSED, and the number of calls under way */
static pthread_mutex_t closer = PTHREAD_MUTEX_INITIALIZER; /* held while it is closed */

bool turnstile_try_enter(void)
{
    if (!(state++ & CLOSED))
        return true;
    state--;
    return false;
}

void turnstile_enter(void)
{
    if (turnstile_try_enter())
        return;
    /* Entering under the lock keeps one commit after another from starving this thread. */
    pthread_mutex_lock(&closer);
    state++;
    pthread_mutex_unlock(&closer);
}

void turnstile_leave(void)
{
    state--;
}

bool turnstile_try_close(void)
{
    if (pthread_mutex_trylock(&closer) != 0)
        return false;
    if (atomic_compare_exchange_strong(&state, &(unsigned){0}, CLOSED))
        return true;
    pthread_mutex_unlock(&closer);
    return false;
}

void turnstile_close(void)
{
    pthread_mutex_lock(&closer);
    state |= CLOSED;
}

bool turnstile_is_empty(void)
{
    return state == CLOSED;
}

void turnstile_open(void)
{
    state &= ~CLOSED;
    pthread_mutex_unlock(&closer);
}
