/*
 * A store in a process that stands by: it follows the writer's log until the supervisor promotes
 * it. Whatever fails before it is the writer ends the process. docs/standby.md is the manual.
 */
#ifndef RECOVERY_STANDBY_STANDBY_H
#define RECOVERY_STANDBY_STANDBY_H

#include "recovery/group/group.h"

struct standby;

/*
 * In a standby, opens the checkpoint's store to follow it. One that cannot be followed is for the
 * writer that this process will be: then this waits for that, and returns NULL, as it does at once
 * in any other process.
 */
struct standby *standby_open(struct checkpoint *checkpoint, const struct store_request *request);

/* Both return as the writer, and free the standby. The second keeps the regions filled meanwhile.
 */
void standby_take_over(struct standby *standby, struct group *group);
void standby_fill_and_take_over(struct standby *standby, struct group *group, CUstream stream);

#endif
