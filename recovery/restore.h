/* Bringing the newest sealed epoch back into memory. */
#ifndef RECOVERY_RESTORE_H
#define RECOVERY_RESTORE_H

#include "ckpt/checkpoint.h"

/* Fills the regions that are not restored yet, and starts tracking them. */
int restore_regions(struct checkpoint *checkpoint, CUstream stream);

/*
 * The same, where an object's holes stand for what the memory holds already, and so need no
 * logging. `inspect` sees each piece first, with its region for a context, and may stop the
 * restore. It is called on several threads at once.
 */
int restore_sparse_regions(struct checkpoint *checkpoint, CUstream stream, store_reader *inspect);

/*
 * In the context: starts tracking traced regions as they are instead. The next commit logs all of
 * them but what tracker_expect vouches for.
 */
int adopt_regions(struct checkpoint *checkpoint, CUstream stream);

/* For a standby, which fills them itself: what comes before that, and what after. */
int restore_prepare(struct checkpoint *checkpoint, CUstream stream);
int restore_filled_regions(struct checkpoint *checkpoint, CUstream stream);

/* Fills a view from an object, with zeros for its holes. */
int restore_view(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                 const struct concordia_view *given, CUstream stream);

#endif
