/* Bringing the newest sealed epoch back into memory. */
#ifndef RECOVERY_RESTORE_H
#define RECOVERY_RESTORE_H

#include "ckpt/checkpoint.h"

/* Fills the regions that are not restored yet, and starts tracking them. */
int restore_regions(struct checkpoint *checkpoint, CUstream stream);

/* In the context: starts tracking them as they are instead. The next commit logs them whole. */
int adopt_regions(struct checkpoint *checkpoint, CUstream stream);

/* Fills a view from an object, with zeros for its holes. */
int restore_view(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                 const struct concordia_view *given, CUstream stream);

#endif
