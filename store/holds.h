/*
 * How readers keep the floor from rising past them. A hold is a read lock on one byte of the file,
 * so it needs no permission to write, and goes with its process.
 */
#ifndef STORE_HOLDS_H
#define STORE_HOLDS_H

#include "store/medium/medium.h"

/* ---- A reader's side ---- */

/* Takes the place of its last hold. Where locks fail it goes without: its reads are checked. */
void hold_take(const struct medium *medium, uint64_t sequence);
void hold_drop(const struct medium *medium);

/* ---- The writer's ---- */

struct holds {
    uint64_t patience_ns;
    uint64_t pressed_sequence; /* the newest seal when the writer began to wait */
    uint64_t deadline;         /* of the holds up to there; 0 while it is not waiting */
};

/* The oldest hold from `from` on, or `to` if there is none before that. */
uint64_t holds_oldest(const struct medium *medium, uint64_t from, uint64_t to);

/* How far the floor may rise towards `newest`: holds that have expired do not count. */
uint64_t holds_limit(struct holds *holds, const struct medium *medium, uint64_t floor,
                     uint64_t newest);

/* The writer needs room that a reader at `limit` keeps from it, so that hold begins to expire. */
void holds_press(struct holds *holds, uint64_t limit, uint64_t newest);

#endif
