/* The bytes of a store, as docs/format.md specifies them. */
#ifndef STORE_FORMAT_H
#define STORE_FORMAT_H

#include <assert.h>
#include <concordia.h>
#include <stdatomic.h>

#include "store/counters.h"
#include "store/run_note.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is used in place");

#define FORMAT_MAGIC "CNCRDLOG"
#define FORMAT_MAGIC_UNFINISHED "CNCRDNEW" /* on a device, while a store is being made there */
#define FORMAT_VERSION 1
#define FORMAT_PAGE 4096

#define SEGMENT_SHIFT_MIN 16
#define SEGMENT_SHIFT_MAX 30
#define SEGMENT_COUNT_MAX 32768
#define WRITERS_MAX 16
#define RECORD_BYTES_MAX 32768
#define EXTENT_BYTES_MAX 65536
#define OBJECT_BYTES_MAX (UINT64_C(1) << 62)
#define SEQUENCE_MAX (UINT64_C(1) << 62)

/* On a disk, the durable mark may trail the writer by this many groups. */
#define MARK_LAG_MAX 4096

struct superblock {
    char magic[8];
    uint64_t checksum;
    uint32_t version;
    uint32_t segment_shift;
    uint64_t required_features;
    uint64_t store_id;
    uint64_t capacity;
    uint32_t segment_count;
    uint32_t zero;
    uint64_t created_wall_ns;
    char unused[1984];
    char identity[CONCORDIA_IDENTITY_MAX + 1];
};

struct anchor {
    uint64_t checksum;
    uint64_t serial;
    uint64_t journal_seed;
    uint64_t floor;   /* the sequence number of the oldest seal whose payload is kept */
    uint64_t durable; /* that of the newest seal known to be in effect */
    uint64_t durable_epoch;
    uint32_t journal_segment;
    uint32_t zero;
};

struct writer_entry {
    uint64_t pid;
    uint64_t start_ticks;
    uint64_t boot_hash;
    uint64_t pid_namespace;
    uint64_t found_at_ns;
};

struct activity {
    _Atomic uint64_t generation;
    _Atomic uint64_t pid;
    _Atomic uint64_t pause_answer;
    char unused[744];
    char opaque_reason[OPAQUE_REASON_BYTES];
    struct writer_entry writers[WRITERS_MAX];
    char unused_too[384];
    _Atomic uint64_t counters[256];
};

/* Everything ahead of the first segment. */
struct header {
    struct superblock superblock;
    struct {
        _Alignas(FORMAT_PAGE) struct anchor anchor;
    } anchor_pages[2];
    struct activity activity;

    /* Others than the writer write these three. */
    uint64_t pause_request; /* see store/pause.h */
    char unused[FORMAT_PAGE - 8];
    struct run_note run_note;
    char unused_too[FORMAT_PAGE - sizeof(struct run_note)];
    char replica_note[2 * FORMAT_PAGE]; /* see store/replica/note.h */

    uint8_t leases[SEGMENT_COUNT_MAX];
};

static_assert(sizeof(struct superblock) == FORMAT_PAGE, "format");
static_assert(offsetof(struct header, activity.writers) == 3 * FORMAT_PAGE + 1024, "format");
static_assert(offsetof(struct header, activity.counters) == 3 * FORMAT_PAGE + 2048, "format");
static_assert(offsetof(struct header, replica_note) == 24576, "format");
static_assert(sizeof(struct header) == 65536, "format");

enum record_type {
    RECORD_START = 1,
    RECORD_LINK = 2,
    RECORD_WRITE = 3,
    RECORD_TRUNCATE = 4,
    RECORD_DROP = 5,
    RECORD_SEAL = 6,
    RECORD_CACHE = 7
};

enum record_flags {
    RECORD_SKIPPABLE = 1
};

struct record_header {
    uint64_t checksum;
    uint32_t length;
    uint8_t type;
    uint8_t flags;
    uint16_t name_length;
};

struct extent {
    uint64_t object_offset;
    uint64_t arena_offset;
    uint64_t checksum;
    uint32_t length;
    uint16_t dead_head, dead_tail; /* bytes that only the checksum still needs */
};

/* Ends an epoch, or an amendment: the cleaner's changes, which repeat the last epoch's numbers. */
struct seal {
    uint64_t sequence;
    uint64_t epoch;
    uint64_t step;
    uint64_t history;
    uint64_t wall_ns;
};

static inline uint64_t segment_bytes(const struct superblock *superblock)
{
    return UINT64_C(1) << superblock->segment_shift;
}

static inline uint64_t segment_offset(const struct superblock *superblock, uint64_t segment)
{
    return sizeof(struct header) + (segment << superblock->segment_shift);
}

static inline uint64_t segment_at(const struct superblock *superblock, uint64_t arena_offset)
{
    return (arena_offset - sizeof(struct header)) >> superblock->segment_shift;
}

/* The object's bytes that an extent stands for. */
static inline uint64_t extent_start(const struct extent *extent)
{
    return extent->object_offset + extent->dead_head;
}

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->object_offset + extent->length - extent->dead_tail;
}

static inline uint64_t extent_bytes(const struct extent *extent)
{
    return extent_end(extent) - extent_start(extent);
}

/* The same extent, standing only for what it has from `start` up to `end`, which is something. */
static inline struct extent extent_part(struct extent extent, uint64_t start, uint64_t end)
{
    if (start > extent_start(&extent))
        extent.dead_head = (uint16_t)(start - extent.object_offset);
    if (end < extent_end(&extent))
        extent.dead_tail = (uint16_t)(extent.object_offset + extent.length - end);
    return extent;
}

#endif
