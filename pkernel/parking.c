#include "pkernel/parking.h"

#include <pthread.h>

#include "pkernel/control.h"

/* Never held across a driver call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct parking_spot *spots;
static unsigned parks;

static atomic_bool announced, forbidden;
static bool (*_Atomic guard)(void);
static _Atomic uint64_t module_loads, modules_rewritten;

/* A child has none of the parent's executors, nor the threads that were parking them. */
static void reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    spots = NULL;
    parks = 0;
    guard = NULL;
}

static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void take_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    pthread_mutex_lock(&lock);
}

void parking_begin(void)
{
    take_lock();
    parks++;
    for (struct parking_spot *spot = spots; spot; spot = spot->next)
        spot->control->dismissed[EXIT_PARKED] = spot->launch;
    pthread_mutex_unlock(&lock);
}

void parking_end(void)
{
    take_lock();
    parks--;
    pthread_mutex_unlock(&lock);
}

bool parking_admit(struct parking_spot *spot)
{
    take_lock();
    bool admitted = parks == 0;
    if (admitted)
        spot->launch++;
    pthread_mutex_unlock(&lock);
    return admitted;
}

void parking_join(struct parking_spot *spot)
{
    take_lock();
    spot->next = spots;
    spots = spot;
    pthread_mutex_unlock(&lock);
}

void parking_leave(struct parking_spot *spot)
{
    take_lock();
    for (struct parking_spot **link = &spots; *link; link = &(*link)->next)
        if (*link == spot) {
            *link = spot->next;
            break;
        }
    pthread_mutex_unlock(&lock);
}

void parking_announce(void)
{
    announced = true;
}

bool parking_is_announced(void)
{
    return announced;
}

void parking_forbid_residence(void)
{
    if (atomic_exchange(&forbidden, true))
        return;
    parking_begin();
    parking_end();
}

bool parking_is_forbidden(void)
{
    return forbidden;
}

void parking_guard_drains(bool (*may_drain)(void))
{
    take_lock(); /* so that forks are followed */
    guard = may_drain;
    pthread_mutex_unlock(&lock);
}

bool parking_may_drain(void)
{
    bool (*may_drain)(void) = guard;
    return !may_drain || may_drain();
}

void parking_count_module_load(void)
{
    module_loads++;
}

uint64_t parking_module_loads(void)
{
    return module_loads;
}

void parking_count_module_rewritten(void)
{
    modules_rewritten++;
}

uint64_t parking_modules_rewritten(void)
{
    return modules_rewritten;
}
