/* Following the journal of a run that was cut short. One thread at a time may call. */
#ifndef INTERPOSE_REPLAY_PLAYBACK_H
#define INTERPOSE_REPLAY_PLAYBACK_H

#include "interpose/program/contexts.h"
#include "interpose/replay/call.h"
#include "interpose/replay/keeper.h"

/* False: there is no such run of this command. If there was, but is no use, one line says why. */
bool playback_open(const struct replay_keeper *keeper);

/* Before any call has been checked. */
void playback_abandon(void);

/* As replay_stands_in and replay_end. All that follow end the process rather than fail. */
bool playback_stands_in(struct call *call, CUresult *result);
void playback_end(const struct call *call, CUresult result);

/* Makes the updates that were put off. */
void playback_catch_up(void);

bool playback_is_done(void);

/* Restores what the device had written, and hands the journal over to the recording. */
void playback_go_live(const struct context *context);

#endif
