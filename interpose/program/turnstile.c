#include "interpose/program/turnstile.h"

#include <pthread.h>

atomic_uint turnstile_state;
static pthread_mutex_t closer = PTHREAD_MUTEX_INITIALIZER; /* held while it is closed */

void turnstile_enter(void)
{
    if (turnstile_try_enter())
        return;
    /* Entering under the lock keeps one commit after another from starving this thread. */
    pthread_mutex_lock(&closer);
    turnstile_state++;
    pthread_mutex_unlock(&closer);
}

bool turnstile_try_close(void)
{
    if (pthread_mutex_trylock(&closer) != 0)
        return false;
    if (atomic_compare_exchange_strong(&turnstile_state, &(unsigned){0}, TURNSTILE_CLOSED))
        return true;
    pthread_mutex_unlock(&closer);
    return false;
}

void turnstile_close(void)
{
    pthread_mutex_lock(&closer);
    turnstile_state |= TURNSTILE_CLOSED;
}

bool turnstile_is_empty(void)
{
    return turnstile_state == TURNSTILE_CLOSED;
}

void turnstile_open(void)
{
    turnstile_state &= ~TURNSTILE_CLOSED;
    pthread_mutex_unlock(&closer);
}
