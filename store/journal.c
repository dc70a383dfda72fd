#include "store/journal.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

static_assert(MEDIUM_SECTOR_MAX <= FORMAT_PAGE, "a page is whole sectors");

uint64_t record_checksum(const struct record_header *record, uint64_t seed)
{
    size_t skipped = offsetof(struct record_header, length);
    return hash64((const char *)record + skipped, record->length - skipped, seed);
}

static void seek_tail(struct journal *journal)
{
    const struct chain *chain = &journal->chain;
    stream_seek(&journal->stream,
                segment_offset(journal->superblock, chain->segments[chain->count - 1]) +
                    chain->offset);
}

void journal_begin(struct journal *journal, struct medium *medium, struct space *space,
                   struct chain chain)
{
    journal->superblock = space->superblock;
    journal->space = space;
    journal->chain = chain;
    stream_begin(&journal->stream, medium);
    seek_tail(journal);
}

static void put(struct journal *journal, struct record_header *record)
{
    struct chain *chain = &journal->chain;
    chain->seed = record->checksum = record_checksum(record, chain->seed);
    stream_put(&journal->stream, record, record->length);
    chain->offset += record->length;
    chain->bytes += record->length;
}

static void put_link(struct journal *journal)
{
    struct chain *chain = &journal->chain;
    struct {
        struct record_header header;
        uint64_t segment;
    } link = {{.length = LINK_BYTES, .type = RECORD_LINK}, chain->segments[chain->count]};
    put(journal, &link.header);
    chain->count++;
    chain->offset = 0;
    seek_tail(journal);
}

static void put_stretched(struct journal *journal, const struct record_header *seal, size_t length)
{
    union {
        struct record_header header;
        unsigned char bytes[2 * FORMAT_PAGE];
    } stretched;
    memset(stretched.bytes, 0, length);
    memcpy(stretched.bytes, seal, seal->length);
    stretched.header.length = (uint32_t)length;
    put(journal, &stretched.header);
}

/* Where the record at `at` ends if it is put at `offset`. No sealed sector is written again. */
static uint64_t end_of(const struct journal *journal, const struct records *records, size_t at,
                       uint64_t offset, bool finish)
{
    const struct record_header *record = record_at(records, at);
    bool stretches = finish && at == records->last && record->type == RECORD_SEAL;
    offset += record->length;
    return stretches ? round_up(offset, journal->stream.medium->sector) : offset;
}

static bool leaves_room_for_link(const struct journal *journal, uint64_t end)
{
    return end + LINK_BYTES <= segment_bytes(journal->superblock);
}

static int take_segments(struct journal *journal, const struct records *records, enum claim claim,
                         bool finish)
{
    struct chain *chain = &journal->chain;
    uint32_t links = 0;
    uint64_t offset = chain->offset;
    for (size_t at = 0; at < records->length; at += record_at(records, at)->length) {
        offset = end_of(journal, records, at, offset, finish);
        if (!leaves_room_for_link(journal, offset)) {
            offset = end_of(journal, records, at, 0, finish);
            links++;
        }
    }
    if (!array_reserve(&chain->segments, &chain->capacity, chain->count + links, sizeof links))
        return fail_memory();
    return space_take_journal(journal->space, claim, links, chain->segments + chain->count);
}

int journal_append(struct journal *journal, struct records *records, enum claim claim, bool finish)
{
    struct chain *chain = &journal->chain;
    int status = records_check(records);
    if (!status)
        status = take_segments(journal, records, claim, finish);
    if (status)
        return status;
    for (size_t at = 0; at < records->length; at += record_at(records, at)->length) {
        if (!leaves_room_for_link(journal, end_of(journal, records, at, chain->offset, finish)))
            put_link(journal);
        struct record_header *record = record_at(records, at);
        size_t length = end_of(journal, records, at, chain->offset, finish) - chain->offset;
        if (length == record->length)
            put(journal, record);
        else
            put_stretched(journal, record, length);
    }
    return CONCORDIA_OK;
}
