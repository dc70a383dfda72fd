/* Delivering a planned fault to the process that it is meant for. */
#ifndef CKPTCTL_DRILL_STRIKE_H
#define CKPTCTL_DRILL_STRIKE_H

#include "tools/ckptctl/drill/drill.h"

struct strike {
    const struct drill *drill;
    const struct plan *plan;
    struct instance *victim;
    uint64_t due_at, sent_at; /* of the drill's own signal; NEVER until it is aimed, or sent */

    /* For a hang. */
    uint64_t trips_before, sealed_before;
    bool tripped, carried_on;
};

void strike_begin(struct strike *strike, const struct drill *drill, const struct plan *plan,
                  struct instance *instances);

/* Takes aim by the victim's counters as they are now, and signals it when the time has come. */
void strike_pursue(struct strike *strike);

/* When that should next be called, at the latest. */
uint64_t strike_next_look(const struct strike *strike);

/* Whether the victim has come to its fault, which it may not have died of yet. */
bool strike_has_landed(struct strike *strike);

/* Whether it has ended as that fault ends a program. */
bool strike_was_fatal(const struct strike *strike);

#endif
