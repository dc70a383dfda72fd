/*
 * A drill's replica, under a key prefix of its own, and the fault that leaves nothing else. Without
 * --replica these do nothing. False: the drill has failed.
 */
#ifndef CKPTCTL_DRILL_OFFSITE_H
#define CKPTCTL_DRILL_OFFSITE_H

#include "tools/ckptctl/drill/resumption.h"

/* Also checks that the server answers. Close it whatever the outcome: that erases the replica. */
bool offsite_open(struct drill *drill);
void offsite_close(struct drill *drill);

/* After a round, whose stores it replaces: pushes that were cut off must have done no damage. */
bool offsite_can_be_pulled(struct drill *drill);

/* Empties it, for a round. */
bool offsite_clear(struct drill *drill);

/* Pushing must stop while the drill changes its environment, which libcurl reads. */
bool offsite_start_pushing(struct drill *drill);
void offsite_stop_pushing(const struct drill *drill);

/* Deletes the stores, pulls them again, and takes `mark` back to what the replica held. */
bool offsite_lose_stores(struct drill *drill, struct sealed_mark *mark);

#endif
