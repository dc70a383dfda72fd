#include "store/replay.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"

struct replay {
    const struct journal *journal;
    struct catalog *catalog;
    bool note_links; /* a writer has taken the segments of its own records already */
};

static int damaged(const struct replay *replay, const struct record *record, const char *why)
{
    return fail(
        CONCORDIA_DAMAGED,
        "the store %s is damaged: the record at byte %" PRIu64 ", after epoch %" PRIu64 ", %s",
        replay->journal->medium->path, record->arena_offset, replay->catalog->sealed.epoch, why);
}

static int apply_write(const struct replay *replay, const struct record *record,
                       struct object *object)
{
    if (record->body_length % sizeof(struct extent) != 0)
        return damaged(replay, record, "has a partial extent");
    const struct extent *extents = record->body;
    for (size_t i = 0; i < record->body_length / sizeof *extents; i++) {
        const struct extent *extent = &extents[i];
        if (extent->length == 0 || extent->length > EXTENT_BYTES_MAX ||
            extent->object_offset > OBJECT_BYTES_MAX - extent->length ||
            !space_note_payload(replay->journal->space, extent->arena_offset, extent->length))
            return damaged(replay, record, "has an impossible extent");
        int status = object_write(object, extent);
        if (status)
            return status;
    }
    return CONCORDIA_OK;
}

static int apply_change(const struct replay *replay, const struct record *record)
{
    size_t length = record->header.name_length;
    if (length == 0 || length > CONCORDIA_NAME_MAX || memchr(record->name, '\0', length))
        return damaged(replay, record, "has an impossible name");
    char name[CONCORDIA_NAME_MAX + 1];
    memcpy(name, record->name, length);
    name[length] = '\0';
    if (record->header.type == RECORD_DROP) {
        catalog_drop(replay->catalog, name);
        return CONCORDIA_OK;
    }

    struct object *object;
    int status = catalog_find_or_create(replay->catalog, name, &object);
    if (status)
        return status;
    if (record->header.type == RECORD_WRITE)
        return apply_write(replay, record, object);
    const uint64_t *size = record->body;
    if (record->body_length != sizeof *size || *size > OBJECT_BYTES_MAX)
        return damaged(replay, record, "has an impossible size");
    return object_truncate(object, *size);
}

static int apply_record(const struct replay *replay, const struct record *record)
{
    const struct commit_body *commit = record->body;
    switch (record->header.type) {
    case RECORD_START:
        return CONCORDIA_OK;
    case RECORD_LINK:
        if (replay->note_links &&
            !space_note_journal(replay->journal->space, *(const uint64_t *)record->body))
            return damaged(replay, record, "links to a segment that is in use");
        return CONCORDIA_OK;
    case RECORD_WRITE:
    case RECORD_TRUNCATE:
    case RECORD_DROP:
        return apply_change(replay, record);
    case RECORD_COMMIT:
        if (record->body_length != sizeof *commit ||
            commit->epoch != replay->catalog->sealed.epoch + 1)
            return damaged(replay, record, "is not the next epoch's commit");
        replay->catalog->sealed = *commit;
        return CONCORDIA_OK;
    default:
        if (record->header.flags & RECORD_SKIPPABLE)
            return CONCORDIA_OK;
        return fail(CONCORDIA_UNSUPPORTED, "the store %s needs a later Concordia (record type %u)",
                    replay->journal->medium->path, record->header.type);
    }
}

static int apply_range(const struct replay *replay, struct journal_cursor at,
                       const struct journal_cursor *end)
{
    int status = CONCORDIA_OK;
    while (!status && at.records < end->records) {
        struct record record;
        status = journal_next(replay->journal, &at, &record)
                     ? apply_record(replay, &record)
                     : damaged(replay, &record, "changed while it was read");
    }
    return status;
}

int replay_all(const struct journal *journal, const struct anchor *anchor, struct catalog *catalog,
               struct journal_cursor *tail)
{
    const struct replay replay = {journal, catalog, true};
    *tail =
        (struct journal_cursor){.segment = anchor->journal_segment, .seed = anchor->journal_seed};
    space_note_journal(journal->space, tail->segment);

    struct record record;
    for (struct journal_cursor at = *tail; journal_next(journal, &at, &record);) {
        if (record.header.type != RECORD_COMMIT && !(record.header.flags & RECORD_STANDS_ALONE))
            continue;
        int status = apply_range(&replay, *tail, &at);
        if (status)
            return status;
        *tail = at;
    }
    if (tail->records < anchor->durable_records)
        return damaged(&replay, &record, "fails its checksum");
    return CONCORDIA_OK;
}

int replay_appended(const struct journal *journal, struct journal_cursor from,
                    const struct journal_cursor *to, struct catalog *catalog)
{
    return apply_range(&(struct replay){journal, catalog, false}, from, to);
}
