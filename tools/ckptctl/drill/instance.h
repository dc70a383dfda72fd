/* One process of the program: its start as a launcher would make it, and what it prints. */
#ifndef CKPTCTL_DRILL_INSTANCE_H
#define CKPTCTL_DRILL_INSTANCE_H

#include "tools/ckptctl/drill/drill.h"

/* One for each rank, none of them started. NULL: the drill has failed. */
struct instance *instances_make(struct drill *drill);
void instances_free(const struct drill *drill, struct instance *instances);

/* Sets the variables that all ranks of a new group share, with a port that is free now. */
int instances_set_meeting_place(const struct drill *drill);

/* `plan` may be NULL, or strike another rank. */
int instance_start(const struct drill *drill, unsigned rank, const struct plan *plan,
                   bool stands_by, struct instance *instance);

/* Reads some of what it has printed. False: there was nothing, or the drill has failed. */
bool instance_collect(struct drill *drill, struct instance *instance);

/* Looks at its store again. */
void instance_poll(struct instance *instance, bool is_rank);

/* Reaps it if it has ended, and notes when. */
bool instance_ended(struct instance *instance);

/* Whether it reached its end and exited with 0. */
bool instance_finished(const struct instance *instance);

/* Whether it got far enough for its counters to show where it took up the work. */
bool instance_took_up_work(const struct instance *instance);

/* The phase that it is in, or died in. `whole` is the same rank's undisturbed instance. */
enum phase instance_phase(const struct instance *instance, const struct instance *whole);

#endif
