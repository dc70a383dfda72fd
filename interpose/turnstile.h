/*
 * Every hooked call passes the turnstile. While it is closed and empty, the program queues no work
 * and frees no memory, so that a commit can be taken for it, or it can be paused.
 */
#ifndef INTERPOSE_TURNSTILE_H
#define INTERPOSE_TURNSTILE_H

#include <stdbool.h>

/* False: it is closed. */
bool turnstile_try_enter(void);
void turnstile_enter(void);
void turnstile_leave(void);

/* Closes it if it is open and empty. Never waits. */
bool turnstile_try_close(void);

/* Closes it as soon as nobody else has. Calls that are under way go on. */
void turnstile_close(void);
bool turnstile_is_empty(void);

/* By the thread that closed it. */
void turnstile_open(void);

#endif
