/* Automatic mode: commits taken for a program that never calls the API. docs/automatic.md. */
#ifndef INTERPOSE_AUTOMATIC_AUTOMATIC_H
#define INTERPOSE_AUTOMATIC_AUTOMATIC_H

#include "interpose/contexts.h"

struct store;

/* When the hooks are attached. */
void automatic_start(void);

/* Whether allocations are being logged, or may yet be. */
bool automatic_is_on(void);

/* After a call that waited, outside the turnstile: commits if this is a boundary and one is due. */
void automatic_consider_boundary(void);

/* The same after a collective, which waits for nothing itself: waits a little for a boundary. */
void automatic_seek_boundary(void);

/* With the turnstile closed and the streams idle: commits now. True: it is sealed. */
bool automatic_commit(void);

/* Closes the context's store, which its next boundary would start afresh. */
void automatic_leave_context(const struct context *context);

/* For good, since the program has turned out to call the API. Removes the stores made so far. */
void automatic_stand_down(void);

/* For good, and says so with this thread's message. Leaves the stores as they are. */
void automatic_give_up(void);

/* ---- For replay ---- */

/* Before the first boundary: that of the first context's store, or NULL if it has none. */
const char *automatic_first_path(void);

/* Becomes that store's writer, and leaves it as the last run did. It may need the loader. */
int automatic_open_predecessor(struct store **store);
void automatic_close_predecessor(void);

/* With the program still: restores its memory from that store, and carries on from its step. */
int automatic_resume(const struct context *context);

#endif
