/*
 * A store as its user works with it: regions, explicit changes and commits. One thread at a time
 * may call; only sealer_wait is for any.
 */
#ifndef CKPT_CHECKPOINT_H
#define CKPT_CHECKPOINT_H

#include "ckpt/region.h"
#include "ckpt/sealer.h"
#include "ckpt/tracing.h"

struct checkpoint {
    struct settings settings;
    struct store *store;
    struct device *device; /* from the first device view on */
    struct sealer sealer;
    struct table regions;
    struct tracing tracing;

    struct epoch next;        /* the explicit changes since the last commit */
    struct table projections; /* of objects with explicit changes that may not be sealed */
    uint64_t new_objects;     /* among those */
    uint64_t last_step;

    /* For drills. */
    uint64_t restored_pieces;
    bool has_hung;
};

/* ---- checkpoint.c ---- */

int checkpoint_open(struct checkpoint *checkpoint, const struct concordia_options *options);

/* The same in three steps, for those who have something to do in between. */
struct store_location {
    struct store_request request;
    char *path;       /* to be freed whatever the outcome */
    bool is_programs; /* rather than its operator's choice */
    bool is_default;
};

int checkpoint_locate(struct checkpoint *checkpoint, const struct concordia_options *options,
                      struct store_location *location);
int checkpoint_open_store(struct checkpoint *checkpoint, const struct store_location *location);
int checkpoint_start(struct checkpoint *checkpoint, const struct store_location *location);

/* Part of the last, unless the store only becomes a writer later. */
int checkpoint_begin_writing(struct checkpoint *checkpoint);

int checkpoint_close(struct checkpoint *checkpoint);

/* For a device view: attaches to the GPU if need be, and checks that the memory is there. */
int checkpoint_admit_view(struct checkpoint *checkpoint, const struct view *view);

int checkpoint_acknowledge(struct checkpoint *checkpoint);

/* ---- changes.c ---- */

int changes_write(struct checkpoint *checkpoint, const char *name, uint64_t offset,
                  const struct concordia_view *given);
int changes_truncate(struct checkpoint *checkpoint, const char *name, uint64_t size);
int changes_drop(struct checkpoint *checkpoint, const char *name);
int changes_set_cache(struct checkpoint *checkpoint, const char *name, bool evictable);

/* That it is no cache object, and that there is room for its name if it is new. */
int changes_check_writable(struct checkpoint *checkpoint, const char *name);

bool changes_are_uncommitted(const struct checkpoint *checkpoint, const char *name);

/* Forgets the sizes that tickets up to `ticket` projected. */
void changes_forget(struct checkpoint *checkpoint, uint64_t ticket);

/* ---- commit.c ---- */

int checkpoint_commit(struct checkpoint *checkpoint, uint64_t step, const CUstream *streams,
                      size_t stream_count, uint64_t *ticket);

#endif
