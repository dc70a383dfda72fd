/* Records are copied out before they are checked, since a live writer may be changing them. */
#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"
#include "store/journal.h"

#define WINDOW_BYTES (2 * RECORD_BYTES_MAX)

static uint64_t position(const struct journal_reader *reader)
{
    return segment_offset(reader->superblock, reader->chain.segments[reader->linked - 1]) +
           reader->offset;
}

static int fail_damaged(const struct journal_reader *reader, const char *why)
{
    return fail(CONCORDIA_DAMAGED,
                "the store %s is damaged: the record at byte %" PRIu64 ", after epoch %" PRIu64
                ", %s",
                reader->medium->path, position(reader), reader->seal.epoch, why);
}

static bool reject(struct journal_reader *reader, const char *why)
{
    reader->status = fail_damaged(reader, why);
    return false;
}

static bool enter(struct journal_reader *reader, uint64_t segment)
{
    struct chain *chain = &reader->chain;
    if (segment >= reader->superblock->segment_count ||
        reader->entered[segment / 8] & 1 << segment % 8)
        return reject(reader, "links to an impossible segment");
    if (!array_reserve(&chain->segments, &chain->capacity, reader->linked + 1, sizeof(uint32_t))) {
        reader->status = fail_memory();
        return false;
    }
    reader->entered[segment / 8] |= 1 << segment % 8;
    chain->segments[reader->linked++] = (uint32_t)segment;
    reader->offset = 0;
    return true;
}

void reader_begin(struct journal_reader *reader, struct medium *medium,
                  const struct superblock *superblock, const struct anchor *anchor)
{
    *reader = (struct journal_reader){.chain = {.count = 1, .seed = anchor->journal_seed},
                                      .medium = medium,
                                      .superblock = superblock,
                                      .seed = anchor->journal_seed,
                                      .window = malloc(WINDOW_BYTES)};
    if (reader->window)
        enter(reader, anchor->journal_segment);
    else
        reader->status = fail_memory();
}

void reader_free(struct journal_reader *reader)
{
    records_free(&reader->group);
    free(reader->chain.segments);
    free(reader->window);
}

void reader_stop_at(struct journal_reader *reader, const struct chain *chain)
{
    reader->stop_at =
        segment_offset(reader->superblock, chain->segments[chain->count - 1]) + chain->offset;
    reader->window_length = 0;
}

/* The next `length` bytes, or NULL if the segment has fewer. */
static const void *look(struct journal_reader *reader, size_t length)
{
    uint64_t at = position(reader), room = segment_bytes(reader->superblock) - reader->offset;
    if (reader->stop_at >= at)
        room = min_u64(room, reader->stop_at - at);
    if (length > room)
        return NULL;
    if (at < reader->window_offset || at + length > reader->window_offset + reader->window_length) {
        reader->window_offset = at;
        reader->window_length = min_u64(room, WINDOW_BYTES);
        reader->status = medium_read(reader->medium, at, reader->window, reader->window_length);
        /* A bad sector further on must not hide the records before it. */
        if (reader->status == CONCORDIA_DAMAGED)
            reader->status =
                medium_read(reader->medium, at, reader->window, reader->window_length = length);
    }
    return reader->status ? NULL : reader->window + (at - reader->window_offset);
}

static const struct record_header *valid_record(struct journal_reader *reader)
{
    const struct record_header *record = look(reader, sizeof *record);
    if (!record || record->length < record_body_offset(record->name_length) ||
        record->length > RECORD_BYTES_MAX || record->length % RECORD_ALIGNMENT != 0)
        return NULL;
    uint32_t length = record->length;
    record = look(reader, length);
    return record && record->length == length &&
                   record->checksum == record_checksum(record, reader->seed)
               ? record
               : NULL;
}

static bool follows(const struct seal *seal, const struct seal *last)
{
    if (seal->sequence == 0 || seal->sequence > SEQUENCE_MAX)
        return false;
    return last->sequence == 0 ||
           (seal->sequence == last->sequence + 1 && seal->epoch - last->epoch <= 1);
}

static bool end_group(struct journal_reader *reader, const struct record_header *record)
{
    const struct seal *seal = (const void *)(record + 1);
    if (record->name_length || record->length < sizeof *record + sizeof *seal ||
        !follows(seal, &reader->seal))
        return reject(reader, "is not the next seal");
    records_add(&reader->group, RECORD_SEAL, NULL, seal, sizeof *seal);
    reader->status = records_check(&reader->group);
    if (reader->status)
        return false;
    reader->seal = *seal;
    reader->offset += record->length;
    reader->chain.count = reader->linked;
    reader->chain.offset = (uint32_t)reader->offset;
    reader->chain.seed = reader->seed;
    reader->chain.bytes = reader->bytes;
    return true;
}

bool reader_next(struct journal_reader *reader)
{
    records_reset(&reader->group);
    for (const struct record_header *record; !reader->status && (record = valid_record(reader));) {
        reader->seed = record->checksum;
        reader->bytes += record->length;
        if (record->name_length > CONCORDIA_NAME_MAX)
            return reject(reader, "has an impossible name");
        if (record->type == RECORD_LINK) {
            enter(reader,
                  record->length == LINK_BYTES ? *(const uint64_t *)(record + 1) : UINT64_MAX);
            continue;
        }
        if (reader->offset + record->length + LINK_BYTES > segment_bytes(reader->superblock))
            return reject(reader, "leaves no room for a link");
        if (record->type == RECORD_SEAL)
            return end_group(reader, record);
        if (record->type != RECORD_START)
            records_copy(&reader->group, record, record->length);
        reader->offset += record->length;
    }
    return false;
}

void reader_rewind(struct journal_reader *reader)
{
    const struct chain *chain = &reader->chain;
    while (reader->linked > chain->count) {
        uint32_t segment = chain->segments[--reader->linked];
        reader->entered[segment / 8] &= ~(1 << segment % 8);
    }
    reader->offset = chain->offset;
    reader->seed = chain->seed;
    reader->bytes = chain->bytes;
    reader->window_length = 0;
}

int reader_check(const struct journal_reader *reader, uint64_t promised)
{
    if (reader->status || reader->seal.sequence >= promised)
        return reader->status;
    return fail_damaged(reader, "fails its checksum");
}
