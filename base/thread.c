#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

static _Thread_local bool may_own_io;

void thread_take_io(void)
{
    may_own_io = true;
}

bool thread_takes_io(void)
{
    return may_own_io;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (failure) {
        errno = failure;
        return fail_errno("cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return CONCORDIA_OK;
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    if (deadline == NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = clock_timespec(deadline);
    return pthread_cond_timedwait(condition, mutex, &until) == 0;
}

static _Atomic int cached_pid;

static void refresh_pid(void)
{
    cached_pid = getpid();
}

static void follow_forks(void)
{
    refresh_pid();
    pthread_atfork(NULL, NULL, refresh_pid);
}

int process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!cached_pid)
        pthread_once(&once, follow_forks);
    return cached_pid;
}
