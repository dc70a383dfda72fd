/* Where an attempt had to take up the work, and whether it did. Checks fail the drill if not. */
#ifndef CKPTCTL_DRILL_RESUMPTION_H
#define CKPTCTL_DRILL_RESUMPTION_H

#include "tools/ckptctl/drill/drill.h"

/* The newest epoch that a round's attempts have reported sealed, by every rank. */
struct sealed_mark {
    uint64_t epoch, step;
    uint64_t launches; /* that an unmodified program had made by then, at least */
    bool is_replicas;  /* the store was lost, and this is what its replica held */
};

void resumption_advance(struct sealed_mark *mark, const struct attempt *attempt);

/* The first of its instances that got far enough to show where it resumed, or NULL. */
const struct instance *resumption_witness(const struct attempt *attempt);

/* A rank that got that far must have gone on from `mark`, or from later. */
bool resumption_is_sound(struct drill *drill, const struct attempt *attempt, unsigned rank,
                         const struct sealed_mark *mark);

/* All those must have gone on from the same step. */
bool resumption_is_unanimous(struct drill *drill, const struct attempt *attempt);

#endif
