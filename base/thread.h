/* Threads that stay out of the host program's way. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a named thread with every signal blocked, so that it takes none of the program's. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/*
 * For a thread of ours that writes a store. The kernel interrupts any thread that has used an
 * io_uring to finish its work, which the program's own threads would see as EINTR.
 */
void thread_take_io(void);
bool thread_takes_io(void);

void condition_init(pthread_cond_t *condition);

/* Waits for a signal or for `deadline` (see base/clock.h). False: the deadline passed. */
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

/* getpid() without the system call, for telling a forked child from its parent. */
int process_id(void);

#endif
