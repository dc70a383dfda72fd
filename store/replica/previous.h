/*
 * A replica may be the only copy of its state, and a cold start may have had a passing cause. So
 * what one replaces is first copied to URL/previous, which is a replica like any other.
 */
#ifndef STORE_REPLICA_PREVIOUS_H
#define STORE_REPLICA_PREVIOUS_H

#include "store/replica/manifest.h"

/* A rank's lies at URL/previous/rank-R. */
int previous_location(const struct location *location, struct location *previous);

/* Whether `next` gives up what is `held`, rather than going on from it or rolling back a little. */
bool previous_is_due(const struct manifest *held, const struct manifest *next);

/* Unless what is there had got further, so that a run of cold starts does not push it out. */
int previous_keep(struct s3 *s3, const struct manifest *held);

#endif
