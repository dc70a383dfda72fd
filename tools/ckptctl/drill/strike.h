/* Delivering a planned fault to the process that it is meant for. */
#ifndef CKPTCTL_DRILL_STRIKE_H
#define CKPTCTL_DRILL_STRIKE_H

#include "tools/ckptctl/drill/drill.h"

struct strike {
    const struct drill *drill;
    const struct plan *plan;
    const struct attempt *attempt;
    struct instance *victim;
    uint64_t due_at, sent_at; /* of the drill's own signal; NEVER until it is aimed, or sent */

    uint64_t sealed_before; /* its count when it hung, or fell silent */

    /* For a hang. */
    uint64_t trips_before;
    bool tripped, carried_on;

    /* For a stop. */
    bool is_silent, was_given_up, was_called_off;
};

void strike_begin(struct strike *strike, const struct drill *drill, const struct plan *plan,
                  const struct attempt *attempt);

/* Follows the victim's counters, and signals it when the time has come, once `is_clear`. */
void strike_pursue(struct strike *strike, bool is_clear);

/* When that should next be called, at the latest. */
uint64_t strike_next_look(const struct strike *strike);

/* Whether the victim has come to its fault, which it may not have died of yet. */
bool strike_has_landed(struct strike *strike);

/* Whether it has ended as that fault ends a program. */
bool strike_was_fatal(const struct strike *strike);

/* Whether a writer that was stopped, and had fallen silent, has sealed since. */
bool strike_was_defied(const struct strike *strike);

#endif
