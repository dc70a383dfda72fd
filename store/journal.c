#include "store/journal.h"

#include "base/hash.h"
#include "base/util.h"

#define RECORD_ALIGNMENT 8
#define LINK_BYTES (sizeof(struct record_header) + sizeof(uint64_t))

static uint64_t record_checksum(const unsigned char *bytes, uint32_t length, uint64_t seed)
{
    size_t skipped = offsetof(struct record_header, length);
    return hash64(bytes + skipped, length - skipped, seed);
}

static size_t body_offset(size_t name_length)
{
    return sizeof(struct record_header) + round_up(name_length, RECORD_ALIGNMENT);
}

static uint64_t arena_offset(const struct journal *journal, const struct journal_cursor *cursor)
{
    return segment_offset(journal->superblock, cursor->segment) + cursor->offset;
}

static void step_past(struct journal_cursor *cursor, const struct record_header *header)
{
    cursor->offset += header->length;
    cursor->seed = header->checksum;
    cursor->records++;
}

bool journal_next(const struct journal *journal, struct journal_cursor *cursor,
                  struct record *record)
{
    uint64_t room = segment_bytes(journal->superblock) - cursor->offset;
    record->arena_offset = arena_offset(journal, cursor);
    if (room < sizeof record->header)
        return false;

    /* A copy, because beyond the last commit a live writer may be changing these bytes. */
    const unsigned char *bytes = journal->medium->base + record->arena_offset;
    struct record_header header;
    memcpy(&header, bytes, sizeof header);
    size_t body = body_offset(header.name_length);
    if (header.length < body || header.length > min_u64(room, RECORD_BYTES_MAX) ||
        header.length % RECORD_ALIGNMENT != 0 ||
        header.checksum != record_checksum(bytes, header.length, cursor->seed))
        return false;
    *record = (struct record){header, (const char *)bytes + sizeof header, bytes + body,
                              header.length - body, record->arena_offset};
    if (header.type != RECORD_LINK) {
        step_past(cursor, &header);
        return true;
    }

    uint64_t next =
        record->body_length == sizeof next ? *(const uint64_t *)record->body : UINT64_MAX;
    if (next >= journal->superblock->segment_count)
        return false;
    step_past(cursor, &header);
    cursor->segment = (uint32_t)next;
    cursor->offset = 0;
    return true;
}

static void put_record(const struct journal *journal, struct journal_cursor *cursor,
                       enum record_type type, const char *name, const void *body,
                       size_t body_length)
{
    size_t name_length = name ? strlen(name) : 0, head = body_offset(name_length);
    struct record_header header = {.length = (uint32_t)(head + body_length),
                                   .type = (uint8_t)type,
                                   .name_length = (uint16_t)name_length};
    unsigned char *bytes = journal->medium->base + arena_offset(journal, cursor);
    memcpy(bytes, &header, sizeof header);
    if (name)
        strncpy((char *)bytes + sizeof header, name, head - sizeof header);
    if (body)
        memcpy(bytes + head, body, body_length);
    header.checksum = record_checksum(bytes, header.length, cursor->seed);
    memcpy(bytes, &header.checksum, sizeof header.checksum);
    step_past(cursor, &header);
}

int journal_append(const struct journal *journal, struct journal_cursor *cursor, bool use_reserve,
                   enum record_type type, const char *name, const void *body, size_t body_length)
{
    size_t length = body_offset(name ? strlen(name) : 0) + body_length;
    if (cursor->offset + length + LINK_BYTES > segment_bytes(journal->superblock)) {
        uint32_t next;
        int status = space_take_journal(journal->space, use_reserve, &next);
        if (status)
            return status;
        put_record(journal, cursor, RECORD_LINK, NULL, &(uint64_t){next}, sizeof(uint64_t));
        cursor->segment = next;
        cursor->offset = 0;
    }
    put_record(journal, cursor, type, name, body, body_length);
    return CONCORDIA_OK;
}

void journal_rewind(const struct journal *journal, struct journal_cursor *cursor,
                    const struct journal_cursor *to)
{
    /* A segment is given up only once the walk has left it, since its next owner may overwrite it.
     */
    struct record record;
    for (struct journal_cursor at = *to; at.segment != cursor->segment;) {
        uint32_t left = at.segment;
        if (!journal_next(journal, &at, &record))
            break;
        if (at.segment != left && left != to->segment)
            space_return_journal(journal->space, left);
    }
    if (cursor->segment != to->segment)
        space_return_journal(journal->space, cursor->segment);
    *cursor = *to;
}
