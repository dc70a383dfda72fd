/* Records in memory, on their way into the journal or out of it. Zeroed, the list is empty. */
#ifndef STORE_RECORDS_H
#define STORE_RECORDS_H

#include <stdbool.h>

#include "store/format.h"

#define RECORD_ALIGNMENT 8
#define EXTENTS_PER_RECORD 128

struct records {
    unsigned char *bytes;
    size_t length, capacity;
    size_t last;    /* where the last record begins */
    bool exhausted; /* an addition found no memory; records_check says so */
};

struct record {
    struct record_header *header;
    char name[CONCORDIA_NAME_MAX + 1];
    void *body; /* aligned to 8 bytes */
    size_t body_length;
};

/* `name` may be NULL. */
void records_add(struct records *records, enum record_type type, const char *name, const void *body,
                 size_t body_length);

/* A truncate with its size, or a cache record with 1 or 0. */
static inline void records_add_value(struct records *records, enum record_type type,
                                     const char *name, uint64_t value)
{
    records_add(records, type, name, &value, sizeof value);
}

/* Joins the last record, if that writes the same object. */
void records_add_extent(struct records *records, const char *name, const struct extent *extent);

/* Adds whole records. */
void records_copy(struct records *records, const void *bytes, size_t length);

int records_check(const struct records *records);

/* Reads the record at `*at`, and moves past it. False: there is none. */
bool records_next(const struct records *records, size_t *at, struct record *record);

void records_reset(struct records *records);
void records_free(struct records *records);

static inline size_t record_body_offset(size_t name_length)
{
    return sizeof(struct record_header) +
           ((name_length + RECORD_ALIGNMENT - 1) & ~(size_t)(RECORD_ALIGNMENT - 1));
}

static inline struct record_header *record_at(const struct records *records, size_t at)
{
    return (struct record_header *)(records->bytes + at);
}

/* The extents of a write record, or none. */
static inline size_t record_extents(const struct record *record, const struct extent **extents)
{
    *extents = record->body;
    return record->header->type == RECORD_WRITE ? record->body_length / sizeof **extents : 0;
}

#endif
