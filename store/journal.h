/* The chain of records: walking it and adding to it, without regard to what they mean. */
#ifndef STORE_JOURNAL_H
#define STORE_JOURNAL_H

#include "store/medium.h"
#include "store/space.h"

/* A place between two records. */
struct journal_cursor {
    uint32_t segment;
    uint32_t offset;
    uint64_t seed;    /* the checksum of the record before */
    uint64_t records; /* how many lie before */
};

struct record {
    struct record_header header;
    const char *name; /* not ended by a NUL */
    const void *body; /* aligned to 8 bytes */
    size_t body_length;
    uint64_t arena_offset;
};

struct journal {
    const struct medium *medium;
    const struct superblock *superblock;
    struct space *space;
};

/* Reads the record at the cursor and moves past it, or through it if it is a link. False: none. */
bool journal_next(const struct journal *journal, struct journal_cursor *cursor,
                  struct record *record);

/* Adds a record, after a link if its segment has no room. `name` may be NULL. */
int journal_append(const struct journal *journal, struct journal_cursor *cursor, bool use_reserve,
                   enum record_type type, const char *name, const void *body, size_t body_length);

/* Moves the cursor back to `to`, and gives up the segments that were linked in since. */
void journal_rewind(const struct journal *journal, struct journal_cursor *cursor,
                    const struct journal_cursor *to);

#endif
