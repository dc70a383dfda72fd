/* An epoch's changes, from the first call that adds one until the sealer is done with it. */
#ifndef CKPT_EPOCH_H
#define CKPT_EPOCH_H

#include "base/ranges.h"
#include "ckpt/device.h"

struct change {
    enum record_type type;
    char *name;
    uint64_t offset; /* in the object, where a write's view begins; or else the change's value */

    struct store_run *runs;
    size_t run_count, run_capacity;
    struct grant grant; /* of a write from host memory */

    bool from_device; /* its payload is in the epoch's grant, put there by job number `job` */
    uint32_t job;
    struct view view; /* of an explicit write from the device, until the commit */

    /* With a granule, this changes nothing: its runs are what an auditor found to differ. */
    struct audit {
        uint64_t granule;
        bool judged, of_traced;
    } audit;
};

struct epoch {
    uint64_t ticket, step;
    struct change *changes;
    size_t change_count, change_capacity;

    struct device *device; /* NULL if the epoch has no device work */
    struct flight *flight;
    struct grant grant;
    bool grant_trimmed;    /* at the commit, since the payload's size was known */
    bool grant_at_risk;    /* its flight has not been seen to finish */
    uint64_t staged_bytes; /* as it was submitted */
    struct epoch *next;
};

/* Frees what the epoch holds, and leaves it empty. */
void epoch_clear(struct epoch *epoch, struct store *store);

/* The new change is valid until the next is added. */
int epoch_add(struct epoch *epoch, enum record_type type, const char *name, uint64_t offset,
              struct change **change);

/* Joins it to the last run if it can. `position` is in the payload. */
int change_add_run(struct change *change, uint64_t view_offset, uint64_t position, uint64_t length);

/* Copies ranges of a host view into the log. */
int change_copy(struct change *change, struct store *store, const struct view *view,
                const struct range *ranges, size_t count);

/* Has the device stage ranges of a device view. */
int change_plan(struct change *change, struct plan_builder *builder, const struct view *view,
                uint32_t handler, const struct range *ranges, size_t count);

/* Ties a change to the job just added, whose units will be known when the flight has finished. */
void change_follow_job(struct change *change, const struct plan_builder *builder);

/* After the flight has finished: reads its results, and turns the units it selected into runs. */
int epoch_collect(struct epoch *epoch);

/* The memory in which its payload waits for a disk. */
uint64_t epoch_staged_bytes(const struct epoch *epoch);

/* Adds the epoch's changes to the store's batch. */
int epoch_append(const struct epoch *epoch, struct store *store);

#endif
