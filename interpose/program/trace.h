/*
 * What the hooks have seen written, kept for the next commit. Call these after the driver has
 * accepted the work, from any thread. They are cheap while nothing is traced, and never fail: what
 * cannot be recorded makes the epoch opaque.
 */
#ifndef INTERPOSE_PROGRAM_TRACE_H
#define INTERPOSE_PROGRAM_TRACE_H

#include <stdint.h>

#include "ckpt/witness.h"
#include "interpose/program/contexts.h"

#define TRACE_RANGES_MAX 2048 /* separate ones in an epoch, so that a commit's plan stays small */

/* By a copy, a memset or anything else whose target the host knows. Any address will do. */
void trace_wrote(CUdeviceptr address, uint64_t bytes);

/* An instrumented kernel was queued. It marks only its own context's cards. */
void trace_marked(const struct context *context);

/* Something was queued that may write anywhere. `what` names it; it is copied if it is needed. */
void trace_opaque(const char *what);

/*
 * From now on, writes may come unseen at any time, so every epoch is opaque and the run cannot be
 * replayed. Says so, once.
 */
void trace_give_up(const char *why);

/* For replay, before any call is hooked. */
void trace_on_give_up(void (*listener)(const char *why));

/* From now on, one context's kernels may write another's memory. */
void trace_share_memory(void);

/* ---- For stores: see ckpt/witness.h ---- */

void trace_claim(const struct checkpoint *owner);
void trace_release(const struct checkpoint *owner);
void trace_take(const struct checkpoint *owner, struct sightings *sightings);

#endif
