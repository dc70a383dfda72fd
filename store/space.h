/* Who gets which bytes of the segments. Any thread may call. */
#ifndef STORE_SPACE_H
#define STORE_SPACE_H

#include <pthread.h>

#include "store/grant.h"
#include "store/leases.h"

#define PAYLOAD_ALIGNMENT 16
#define TAILS_MAX 64

/* Each may dig deeper into the reserve, so that a full store can always be emptied. */
enum claim {
    CLAIM_EPOCH,
    CLAIM_CLEANING, /* moves, and epochs that only remove things */
    CLAIM_REWRITING /* a new journal */
};

enum segment_use {
    SEGMENT_PAYLOAD,
    SEGMENT_FREE,
    SEGMENT_JOURNAL,
    SEGMENT_WIPING
};

struct segment {
    enum segment_use use;
    uint32_t filled; /* bytes handed out */
    uint32_t pins;
    bool is_tail;   /* the next grant may go on here */
    bool cold;      /* if it is the cleaner's */
    bool unsettled; /* a failed epoch's device work may yet write here */
    bool condemned; /* a compaction is to empty it */
    bool damaged;   /* so it cannot be emptied by moving */
};

struct space {
    pthread_mutex_t lock;
    const struct superblock *superblock;
    uint32_t alignment;
    struct segment *segments;
    struct leases leases;
    uint32_t tails[TAILS_MAX];
    uint32_t tail_count;
    uint32_t free_count, journal_count, pinned_count;
    uint32_t search_from;  /* no free segment lies below this one */
    bool wiping;           /* a segment stays condemned until it has been zeroed */
    bool condemns_journal; /* a new one may still name what a compaction is to leave out */

    uint32_t occupied;       /* segments with live bytes */
    uint32_t retained;       /* segments without, which the floor keeps */
    uint32_t index_segments; /* that a new journal may need */
};

/* ---- Setting up. Every segment begins as full of payload. ---- */

int space_init(struct space *space, const struct superblock *superblock, uint32_t sector);
void space_destroy(struct space *space);
void space_note_journal(struct space *space, uint32_t segment);

/* Takes back what lies beyond the first `used` bytes, if nobody can be writing there. */
void space_offer(struct space *space, uint32_t segment, uint64_t used);

/* What the catalog needs, after each seal. */
void space_note_catalog(struct space *space, uint32_t occupied, uint64_t index_bytes);
void space_note_retained(struct space *space, uint32_t retained);

/* ---- Taking and giving back ---- */

struct room {
    uint64_t ready;     /* the largest grant possible just now */
    uint64_t potential; /* about what it would be with history given up */
    uint64_t retained;
    uint64_t usable;  /* by payload in all */
    uint32_t lacking; /* segments by which the reserve is short */
};

struct room space_room(struct space *space, enum claim claim);

/* Grants at least `least` bytes, and up to `most` if there is room. */
int space_grant(struct space *space, enum claim claim, uint64_t least, uint64_t most,
                struct grant *grant);

/* Takes back all but the first `used` bytes. At most once, when nobody writes beyond those. */
void space_trim(struct space *space, struct grant *grant, uint64_t used);

/* Ends a grant. Unless `settled`, its segments are not used again before space_settle. */
void space_release(struct space *space, struct grant *grant, bool settled);
void space_settle(struct space *space);

/* A count of 0 asks whether the claim may add records at all. */
int space_take_journal(struct space *space, enum claim claim, uint32_t count, uint32_t *segments);
void space_return_journal(struct space *space, const uint32_t *segments, size_t count);

/* ---- For the cleaner ---- */

void space_expire_leases(struct space *space);

/*
 * True: it holds payload, and nobody can be writing to it. In the copy of its state, it is a tail
 * only if the next grant would begin there: the room in other tails is of no use to a large one.
 */
bool space_is_idle(struct space *space, uint32_t segment, struct segment *state);

/* Pins an idle segment, and closes it to grants. False: it is not idle any more. */
bool space_seize(struct space *space, uint32_t segment);

/* Either ends a seizure. */
void space_let_go(struct space *space, uint32_t segment);
void space_free(struct space *space, uint32_t segment);

void space_note_damage(struct space *space, uint32_t segment);

/* With `wipe`, the caller condemns every segment. Pardoning ends the compaction. */
void space_condemn(struct space *space, uint32_t segment, bool wipe);
void space_spare_journal(struct space *space);
void space_pardon(struct space *space);

/* Seizes a condemned segment that holds nothing. space_free then takes it for wiped. */
bool space_seize_to_wipe(struct space *space, uint32_t segment);

#endif
