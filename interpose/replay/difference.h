/* The end of a replay that cannot go on. The program lacks its kernels' work, so it ends too. */
#ifndef INTERPOSE_REPLAY_DIFFERENCE_H
#define INTERPOSE_REPLAY_DIFFERENCE_H

#include "interpose/replay/call.h"

/* The store that these mark, so that the next run starts cold. */
void difference_set_store(const char *path);

/* `number` counts the journal's calls from 1. */
_Noreturn void difference_in_call(uint64_t number, const struct call *call,
                                  const struct call_entry *made, const struct call_entry *recorded);

/* `why` is a clause. */
_Noreturn void difference_stop(const char *why);

/* For a failure that another try may not meet: says this thread's message, and marks nothing. */
_Noreturn void difference_try_again(void);

#endif
