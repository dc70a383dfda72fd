/*
 * NCCL, as the rest of the runtime sees it. docs/nccl.md has the rules and their reasons.
 *
 * rebinding.c leads linked calls to wrappers.c, whose rules are in lives.c and operations.c. They
 * keep communicators.c and marks.c up to date, which watchdog.c reads and stores.c publishes.
 * Locks are taken in this order: the stores', the communicators', the marks'.
 */
#ifndef INTERPOSE_NCCL_WRAPPERS_H
#define INTERPOSE_NCCL_WRAPPERS_H

#include "interpose/table/contract.h"

/*
 * Once the driver is loaded. May be repeated, by several threads at once. `after_collective` is
 * called outside NCCL, when all that is queued should end without this thread's help.
 */
void nccl_attach(struct interpose_preload *preload, void (*after_collective)(void));

/* Whether this thread is inside one of NCCL's calls, or has a group open. */
bool nccl_has_this_thread(void);

#endif
