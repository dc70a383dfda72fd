/*
 * What became of the run that an automatic store holds: a note in the header, which the program or
 * its supervisor writes. It can keep a run from being replayed, but never lets one be.
 */
#ifndef STORE_RUN_NOTE_H
#define STORE_RUN_NOTE_H

#include <stdint.h>

struct medium;

/* Part of the format. */
enum ending {
    ENDING_NONE = 0,     /* it is running, or was cut short */
    ENDING_CLEAN = 1,    /* it exited with status 0 */
    ENDING_DIVERGED = 2, /* a replay of it met a difference */
    ENDING_ABANDONED = 3 /* it kept failing at the same point */
};

#define RUN_NOTE_WHY_BYTES 508

struct run_note {
    uint32_t ending;
    char why[RUN_NOTE_WHY_BYTES]; /* it cannot be replayed, as a clause; or empty */
};

int run_note_read(struct medium *medium, struct run_note *note);

/* Needs no lock. A NULL `why` leaves the one that is there. */
int run_note_write(const char *path, enum ending ending, const char *why);

#endif
