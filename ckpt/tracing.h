/* A store's traced regions: whether, in this commit, the card table can be believed. */
#ifndef CKPT_TRACING_H
#define CKPT_TRACING_H

#include "ckpt/region.h"
#include "ckpt/witness.h"

struct tracing {
    size_t region_count;
    struct sightings seen;

    /* Of the commit that is being gathered. */
    bool used_cards;
    const char *hashed_because;
};

/* The card table is claimed for as long as there is a traced region. Adding needs the context. */
void tracing_add_region(struct checkpoint *checkpoint);
void tracing_remove_region(struct checkpoint *checkpoint);

/* Around the regions' contributions to a commit. */
int tracing_begin(struct checkpoint *checkpoint);
void tracing_end(struct checkpoint *checkpoint);

/* Whether every write to the region since the last commit has set a card. */
bool tracing_vouches_for(const struct region *region);

/* For the runtime's own writes to a device view. */
void tracing_note_write(const struct view *view);

#endif
