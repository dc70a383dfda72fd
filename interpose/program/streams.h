/* Which of the program's streams may have unfinished work. Handles are as MEANT. */
#ifndef INTERPOSE_PROGRAM_STREAMS_H
#define INTERPOSE_PROGRAM_STREAMS_H

#include "interpose/program/contexts.h"

/* ---- For the hooks ---- */

void stream_created(CUstream stream);
void stream_created_in_green(CUstream stream, const void *green);
void stream_will_be_destroyed(CUstream stream);

/* After the call. Cheap enough for every launch. `context` is the stream's, or NULL if unknown. */
void stream_was_given_work(CUstream stream, struct context *context);

/* NULL if the driver does not know the stream. As cheap. */
struct context *stream_context(CUstream stream);

void stream_began_capture(CUstream stream);
void stream_will_record(CUstream stream);

/*
 * Only its own thread can ask about a per-thread stream. So that others can, it leaves an event
 * behind its work, or finds that there is none left.
 */
void streams_publish_own(void);
void streams_check_own(void);

/* Around a wait for a whole context, which covers other threads' streams too. NULL: the current. */
void streams_context_wait_begins(void);
void streams_context_wait_ended(CUcontext handle);

void streams_forget_context(const struct context *context);

/* ---- For whoever looks for a boundary ---- */

/* Whether any stream has been given work since streams_are_idle last said yes. */
bool streams_have_news(void);

/* With the turnstile closed and empty: all work has finished, and no capture is under way. */
bool streams_are_idle(void);

/* From now on, calls that we cannot see may queue work, so every stream is asked every time. */
void streams_suspect_all(void);

#endif
