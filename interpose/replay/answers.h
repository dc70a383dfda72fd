/* Getting what the device tells the host into the journal, which may be after the call returns. */
#ifndef INTERPOSE_REPLAY_ANSWERS_H
#define INTERPOSE_REPLAY_ANSWERS_H

#include "interpose/replay/call.h"

/* Adds a call that has returned to the journal. */
void answers_record(const struct call *call, CUresult result);

/* These are for an exclusive call, or a commit. */

/* Takes in the answers that have arrived, or waits for them all. */
void answers_settle(bool waits);

/* Waits for any that is on its way into this host memory. */
void answers_await(uint64_t address, uint64_t bytes);

void answers_leave_context(void);

/* ---- Rules ---- */

/* For a query. One of `stream` and `event` is NULL. */
void asks_if_done(struct call *call, CUstream stream, CUevent event);

/* For a call that fills in up to two variables. A NULL one is left out. */
void asks(struct call *call, void *first, size_t first_bytes, void *second, size_t second_bytes);

#endif
