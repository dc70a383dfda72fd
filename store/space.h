/* Who gets which bytes of the segments. Any thread may call. */
#ifndef STORE_SPACE_H
#define STORE_SPACE_H

#include <pthread.h>

#include "store/leases.h"

#define PAYLOAD_ALIGNMENT 16

/*
 * Payload room promised to one writer, CPU or GPU. Position 0 lies `skew` bytes into the first
 * segment, and positions run on through the others.
 */
struct grant {
    uint32_t *segments;
    uint32_t segment_count;
    uint32_t skew;
    uint64_t bytes;
};

struct segment;

struct space {
    pthread_mutex_t lock;
    const struct superblock *superblock;
    struct segment *segments;
    struct leases leases;
    uint32_t *tails; /* partly filled payload segments that no grant is filling */
    uint32_t tail_count;
    uint32_t empty_count;
    uint32_t search_from; /* no empty segment lies below this one */
};

int space_init(struct space *space, const struct superblock *superblock);
void space_destroy(struct space *space);

/* As the journal is applied: these bytes are in use. False: they cannot be. */
bool space_note_journal(struct space *space, uint64_t segment);
bool space_note_payload(struct space *space, uint64_t arena_offset, uint64_t length);

/* After the journal is read: takes the writer's leases, and starts handing out the rest. */
void space_begin_writing(struct space *space, struct header *header);

/* The largest grant possible just now. */
uint64_t space_room(struct space *space);

/* Grants at least `least` bytes, and up to `most` if there is room. */
int space_grant(struct space *space, uint64_t least, uint64_t most, struct grant *grant);

/* Takes back all but the first `used` bytes. Once for each grant, when nobody writes to it. */
void space_trim(struct space *space, struct grant *grant, uint64_t used);

/* Takes back the room of epochs that were never sealed. No grant may be in use. */
void space_rewind(struct space *space);

/* Forgets a grant; what was not trimmed stays taken. */
void grant_free(struct grant *grant);

/* The arena offset of a position, and how many bytes from there are contiguous. */
uint64_t grant_locate(const struct grant *grant, const struct superblock *superblock,
                      uint64_t position, uint64_t *contiguous);

/* A segment for the journal. The reserve is for epochs that only remove things. */
int space_take_journal(struct space *space, bool use_reserve, uint32_t *segment);
void space_return_journal(struct space *space, uint32_t segment);

uint64_t space_used_bytes(struct space *space);

#endif
