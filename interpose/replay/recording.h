/* This run's call journal, from the calls to the commits. Any thread may call. */
#ifndef INTERPOSE_REPLAY_RECORDING_H
#define INTERPOSE_REPLAY_RECORDING_H

#include "interpose/program/contexts.h"
#include "interpose/replay/call.h"

/* The entry that starts this command's journals. */
struct call_entry recording_first_entry(void);

/* Either starts a journal, or carries on one that has been replayed. */
void recording_begin(void);
void recording_resume(uint64_t sealed_bytes);

struct call_entry recording_entry_of(const struct call *call, CUresult result);

/* Adds the call and room for its answers, whose places it gives. False: the journal has ended. */
bool recording_add(const struct call *call, CUresult result, size_t *places);

/* Ends the journal here. As with a full store, the last sealed epoch stays good. */
void recording_end(const char *why);

/* Before the next commit. */
void recording_answer(size_t place, struct target from);

/* ---- For a commit: see interpose/replay/replay.h ---- */

/* Whether the store has all that was sealed, which one that replaced another has not. */
bool recording_continues(const struct checkpoint *checkpoint);

int recording_offer(struct checkpoint *checkpoint, const struct context *context);
int recording_withdraw(struct checkpoint *checkpoint, const char *why);
void recording_sealed(struct store *store);

#endif
