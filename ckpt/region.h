/* A region: an object bound to a view, and what in it has yet to be sealed. */
#ifndef CKPT_REGION_H
#define CKPT_REGION_H

#include "base/table.h"
#include "ckpt/epoch.h"

struct checkpoint;

struct device_mark {
    uint64_t array;
    uint32_t count, width;
};

struct region {
    struct table_node node;
    struct checkpoint *checkpoint;
    struct view view; /* its shape's unit is the granule, or the entry if entries are marked */
    enum concordia_tracker tracker;
    uint32_t handler;
    bool restored; /* until then the memory says nothing about the object, and is never logged */

    bool whole;            /* the next commit logs everything */
    uint64_t whole_ticket; /* a commit that, if void, can be made good only by logging everything */
    struct ranges pending; /* for the next commit */
    struct ranges unsealed; /* in commits, by ticket */
    struct device_mark *marks;
    size_t mark_count, mark_capacity;

    /* Scanned regions remember their contents, on the host or on the device. */
    void *contents;
    uint64_t hash_seed;
    struct scan_state scan;
    uint64_t resend_after; /* set from an acknowledgement until the next commit */
    bool is_unproven;      /* the next scan reads everything */
    uint64_t likely_bytes; /* and may find this much */
    struct region *auditor;

    char name[];
};

static inline bool region_is_scanned(const struct region *region)
{
    return region->tracker == CONCORDIA_TRACK_HASHED || region->tracker == CONCORDIA_TRACK_SHADOW ||
           region->tracker == CONCORDIA_TRACK_TRACED;
}

static inline bool region_is_traced(const struct region *region)
{
    return region->tracker == CONCORDIA_TRACK_TRACED;
}

int region_open(struct checkpoint *checkpoint, const char *name, const struct concordia_view *view,
                enum concordia_tracker tracker, uint32_t granule, struct region **region);
/* Frees the region whatever it returns. */
int region_close(struct region *region);

/* With no commit in flight. */
void region_free(struct region *region);

/* The region after `region` in no useful order, or the first if it is NULL. */
struct region *region_next(const struct checkpoint *checkpoint, const struct region *region);

int region_mark(struct region *region, uint64_t first_entry, uint64_t count);
int region_mark_device(struct region *region, uint64_t array, uint64_t count, uint32_t width);

/* Has the next commit give the object the view's size, however little of it is logged. */
int region_extend(struct region *region);

/* Adds what has changed to the epoch, and to the device's plan. */
int region_contribute(struct region *region, struct epoch *epoch);

/* No commit will read the marked arrays at the point that their owner meant. */
void region_forget_device_marks(struct region *region);

/* Makes pending again whatever was in the tickets after `sealed`. */
void region_resend(struct region *region, uint64_t sealed);

#endif
