/* Automatic mode: commits taken for a program that never calls the API. docs/automatic.md. */
#ifndef INTERPOSE_AUTOMATIC_AUTOMATIC_H
#define INTERPOSE_AUTOMATIC_AUTOMATIC_H

#include "interpose/program/contexts.h"

/* When the hooks are attached. May be repeated. */
void automatic_start(void);

/* After a call that waited, outside the turnstile: commits if this is a boundary and one is due. */
void automatic_consider_boundary(void);

/* The same after a collective, which waits for nothing itself: waits a little for a boundary. */
void automatic_seek_boundary(void);

/* Closes the context's store, which its next boundary would start afresh. */
void automatic_leave_context(const struct context *context);

/* For good, since the program has turned out to call the API. Removes the stores made so far. */
void automatic_stand_down(void);

#endif
