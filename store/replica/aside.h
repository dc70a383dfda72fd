/* A store that has been set aside after a crash loop is not to come back from its replica. */
#ifndef STORE_REPLICA_ASIDE_H
#define STORE_REPLICA_ASIDE_H

#include "store/replica/format.h"

/* Whether the replica holds the state of what was at `path`, and is PATH.failed now. */
bool replica_is_set_aside(const char *path, const struct manifest *manifest);

#endif
