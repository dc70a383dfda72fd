/*
 * How `auto` chooses an executor: by the time from one commit to the next, which takes in all that
 * the program pays, the resident block's cost to its neighbours too.
 *
 * A trial is a match of short spells, one with each executor in every round. The winner then serves
 * alone, for longer each time that it is confirmed.
 */
#ifndef PKERNEL_CHOOSER_H
#define PKERNEL_CHOOSER_H

#include <stdbool.h>
#include <stdint.h>

#define CHOOSER_SAMPLES 3 /* of a spell, after one commit in which the executor comes or goes */

struct chooser {
    bool resident; /* the answer, for the commit last noted */

    bool resident_won;
    uint32_t term, term_left; /* in commits; none is left during a trial */

    uint32_t spell, commits; /* of the trial, and of that spell */
    uint64_t noted_at, samples[CHOOSER_SAMPLES];
    uint64_t medians[2]; /* these two are indexed by `resident` */
    uint32_t wins[2];
};

void chooser_start(struct chooser *chooser);
void chooser_note_commit(struct chooser *chooser, uint64_t now);

#endif
