/*
 * Replay: a program's calls are recorded, or else checked against those of a run that was cut
 * short, until they reach its last commit. docs/replay.md. Any thread may call, from a hook.
 *
 *     undecided --> replaying --> recording --> refused
 *         '-------------------------^
 *
 * Replay's locks are taken after the turnstile: `turn`, automatic mode's, and the recording's.
 */
#ifndef INTERPOSE_REPLAY_REPLAY_H
#define INTERPOSE_REPLAY_REPLAY_H

#include "interpose/program/contexts.h"
#include "interpose/replay/call.h"
#include "interpose/replay/keeper.h"

extern atomic_bool replay_has_started;

/* With automatic mode, before any call is hooked. */
void replay_start(const struct replay_keeper *keeper);

/* For good: there will be no more commits. */
void replay_stop(void);

bool replay_is_under_way(void);

/* Whether commits are to leave out what uploads wrote, which they do even after a refusal. */
bool replay_follows_uploads(void);

/* Says once that this run cannot be replayed. `why` is a clause. A replay ends the process. */
void replay_refuse(const char *why);

/* ---- For the hooks ---- */

/* For a call that `is_replayed`: checks it. True: it has its result, and must not run. */
bool replay_stands_in(struct call *call, CUresult *result);

/* For every call, within the turnstile. The one that exhausts the journal restores the memory. */
void replay_end(struct call *call, CUresult result);

/* The rule for a call that cannot be followed. `what` completes "it uses ...". */
void refuses(struct call *call, const char *what);

void replay_capture_begins(void);
void replay_capture_may_end(struct call *call);
void replay_leave_context(const struct context *context);

/* ---- For a commit, with the turnstile closed ---- */

/* Adds the calls so far, or after a refusal takes all of them out. */
int replay_offer(struct checkpoint *checkpoint, const struct context *context);
void replay_sealed(struct store *store);

#endif
