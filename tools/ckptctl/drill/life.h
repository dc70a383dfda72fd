/* One process of the program: its start as a launcher would make it, and what it prints. */
#ifndef CKPTCTL_DRILL_LIFE_H
#define CKPTCTL_DRILL_LIFE_H

#include "tools/ckptctl/drill/drill.h"

/* One for each rank, none of them started. NULL: the drill has failed. */
struct life *lives_make(struct drill *drill);
void lives_free(const struct drill *drill, struct life *lives);

/* Sets the variables that all ranks of a new group share, with a port that is free now. */
int lives_set_meeting_place(const struct drill *drill);

/* `plan` may be NULL, or strike another rank. */
int life_start(const struct drill *drill, unsigned rank, const struct plan *plan,
               struct life *life);

/* Reads some of what it has printed. False: there was nothing, or the drill has failed. */
bool life_collect(struct drill *drill, struct life *life);

/* Looks at its store again. */
void life_poll(struct life *life, bool is_rank);

/* Reaps it if it has ended, and notes when. */
bool life_ended(struct life *life);

/* Whether it reached its end and exited with 0. */
bool life_finished(const struct life *life);

/* Whether it got far enough for its counters to show where it took up the work. */
bool life_took_up_work(const struct life *life);

/* The phase that it is in, or died in. `whole` is the same rank's undisturbed life. */
enum phase life_phase(const struct life *life, const struct life *whole);

#endif
