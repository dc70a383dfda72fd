/* The bytes of a store, as docs/format.md specifies them. */
#ifndef STORE_FORMAT_H
#define STORE_FORMAT_H

#include <assert.h>
#include <concordia.h>
#include <stdatomic.h>

#include "store/counters.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is used in place");

#define FORMAT_MAGIC "CNCRDLOG"
#define FORMAT_VERSION 1
#define FORMAT_PAGE 4096

#define SEGMENT_SHIFT_MIN 16
#define SEGMENT_SHIFT_MAX 30
#define SEGMENT_COUNT_MAX 49152
#define WRITERS_MAX 16
#define RECORD_BYTES_MAX 32768
#define EXTENT_BYTES_MAX 65536
#define OBJECT_BYTES_MAX (UINT64_C(1) << 62)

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
    uint64_t durable_records;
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
    _Atomic uint64_t pause_request; /* the one word that others write; see store/pause.h */
    _Atomic uint64_t pause_answer;
    char unused[736];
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
    uint8_t leases[SEGMENT_COUNT_MAX];
};

static_assert(sizeof(struct superblock) == FORMAT_PAGE, "format");
static_assert(offsetof(struct header, activity.writers) == 3 * FORMAT_PAGE + 1024, "format");
static_assert(offsetof(struct header, activity.counters) == 3 * FORMAT_PAGE + 2048, "format");
static_assert(sizeof(struct header) == 65536, "format");

enum record_type {
    RECORD_START = 1,
    RECORD_LINK = 2,
    RECORD_WRITE = 3,
    RECORD_TRUNCATE = 4,
    RECORD_DROP = 5,
    RECORD_COMMIT = 6
};

enum record_flags {
    RECORD_SKIPPABLE = 1,
    RECORD_STANDS_ALONE = 2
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
    uint32_t zero;
};

struct commit_body {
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

#endif
