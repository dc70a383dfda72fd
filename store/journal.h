/* The chain of records on the medium: adding to it and walking it, whatever the records mean. */
#ifndef STORE_JOURNAL_H
#define STORE_JOURNAL_H

#include "store/medium/stream.h"
#include "store/records.h"
#include "store/space.h"

#define LINK_BYTES (sizeof(struct record_header) + sizeof(uint64_t))

/* A journal's segments, and where it ends. */
struct chain {
    uint32_t *segments;
    size_t count, capacity;
    uint32_t offset; /* in the last segment */
    uint64_t seed;   /* the checksum of the last record */
    uint64_t bytes;
};

uint64_t record_checksum(const struct record_header *record, uint64_t seed);

/* ---- journal.c ---- */

struct journal {
    const struct superblock *superblock;
    struct space *space;
    struct chain chain;
    struct stream stream;
};

/* Takes over a chain that has at least one segment, and that ends at the end of a sector. */
void journal_begin(struct journal *journal, struct medium *medium, struct space *space,
                   struct chain chain);

/*
 * Writes all the records, or none if there is no room. With `finish`, a last seal is stretched to
 * the end of its sector; without, the tail of the records may wait in the stream.
 */
int journal_append(struct journal *journal, struct records *records, enum claim claim, bool finish);

/* ---- journal_reader.c ---- */

/* A group is the records up to and including a seal. They take effect together. */
struct journal_reader {
    struct records group; /* the last one read, without its links */
    struct seal seal;
    struct chain chain; /* up to there */
    size_t linked;      /* how many of chain.segments the walk has entered */

    struct medium *medium;
    const struct superblock *superblock;
    uint64_t stop_at; /* an arena offset at which a writer may be busy, or 0 */
    uint64_t offset, seed, bytes;
    int status;
    unsigned char *window;
    uint64_t window_offset, window_length;
    uint8_t entered[SEGMENT_COUNT_MAX / 8];
};

void reader_begin(struct journal_reader *reader, struct medium *medium,
                  const struct superblock *superblock, const struct anchor *anchor);
void reader_free(struct journal_reader *reader);

/* Keeps the reader from bytes beyond the end of a chain that is still growing. */
void reader_stop_at(struct journal_reader *reader, const struct chain *chain);

/* False: there is no further whole group, or a failure that reader_check reports. */
bool reader_next(struct journal_reader *reader);

/* After that: goes back to the end of the last group, to see what has been added since. */
void reader_rewind(struct journal_reader *reader);

/* After the last group: the store is damaged unless it reached the sequence number `promised`. */
int reader_check(const struct journal_reader *reader, uint64_t promised);

#endif
