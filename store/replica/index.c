#include "store/replica/index.h"

#include "base/error.h"
#include "base/hash.h"

const struct superblock pack_geometry = {.segment_shift = PACK_SHIFT, .segment_count = PACK_SLOTS};

int index_init(struct index *index)
{
    *index = (struct index){0};
    return catalog_init(&index->catalog, &pack_geometry);
}

void index_free(struct index *index)
{
    catalog_free(&index->catalog);
    for (size_t slot = 0; slot < index->pack_count; slot++)
        free(index->packs[slot].unsent);
    free(index->packs);
    *index = (struct index){0};
}

static int fail_damaged(const char *url, const char *why)
{
    return fail(CONCORDIA_DAMAGED, "the replica %s is damaged: its index %s", url, why);
}

static int declare(struct index *index, const struct record *record, const char *url)
{
    const struct pack_record *pack = record->body;
    if (record->body_length != sizeof *pack || pack->slot >= PACK_SLOTS || pack->id == 0)
        return fail_damaged(url, "names an impossible pack");
    if (!array_reserve(&index->packs, &index->pack_capacity, pack->slot + 1, sizeof *index->packs))
        return fail_memory();
    while (index->pack_count <= pack->slot)
        index->packs[index->pack_count++] = (struct pack){0};
    if (index->packs[pack->slot].id != pack->id)
        index->packs[pack->slot] = (struct pack){.id = pack->id};
    return CONCORDIA_OK;
}

static int measure(struct index *index, const struct record *record, const char *url)
{
    const struct extent *extents;
    for (size_t i = 0, count = record_extents(record, &extents); i < count; i++) {
        uint64_t slot = segment_at(&pack_geometry, extents[i].arena_offset);
        uint64_t start = extents[i].arena_offset - segment_offset(&pack_geometry, slot);
        if (slot >= index->pack_count || index->packs[slot].id == 0)
            return fail_damaged(url, "has bytes in no pack");
        struct pack *pack = &index->packs[slot];
        pack->length = (uint32_t)max_u64(pack->length, start + extents[i].length);
    }
    return CONCORDIA_OK;
}

int index_apply(struct index *index, const struct records *group, const char *url)
{
    int status = records_check(group);
    struct record record;
    for (size_t at = 0; !status && records_next(group, &at, &record);)
        status = record.header->type == RECORD_PACK ? declare(index, &record, url)
                                                    : measure(index, &record, url);
    return status ? status : catalog_apply(&index->catalog, group, url);
}

bool index_needs(const struct index *index, size_t slot, uint64_t floor)
{
    const struct segment_usage *usage = &index->catalog.usage.segments[slot];
    return usage->live_bytes > 0 || usage->emptied_sequence > floor;
}

void add_pack_record(struct records *records, size_t slot, uint64_t id)
{
    records_add(records, (enum record_type)RECORD_PACK, NULL, &(struct pack_record){slot, id},
                sizeof(struct pack_record));
    if (!records->exhausted)
        record_at(records, records->last)->flags = RECORD_SKIPPABLE;
}

void index_describe(const struct index *index, struct records *records)
{
    /* One with nothing live may still be filled further, by a later group. */
    for (size_t slot = 0; slot < index->pack_count; slot++)
        if (index->packs[slot].id)
            add_pack_record(records, slot, index->packs[slot].id);
    const struct object *object = NULL;
    while ((object = catalog_next(&index->catalog, object))) {
        records_add_value(records, RECORD_TRUNCATE, object->name, object->size);
        FOR_EACH_EXTENT (extent, object, 0)
            records_add_extent(records, object->name, extent);
    }
    TAILQ_FOREACH (object, &index->catalog.cache, queue)
        records_add_value(records, RECORD_CACHE, object->name, 1);
}

static bool is_framed(const struct records *log, size_t at)
{
    const struct record_header *record = record_at(log, at);
    return log->length - at >= sizeof *record && record->length <= log->length - at &&
           record->length % RECORD_ALIGNMENT == 0 && record->name_length <= CONCORDIA_NAME_MAX &&
           record->length >= record_body_offset(record->name_length) &&
           (record->type != RECORD_SEAL ||
            (record->name_length == 0 && record->length == sizeof *record + sizeof(struct seal)));
}

/* From the oldest seal on, each is that of the next epoch. */
static bool matches(const struct records *log, const struct manifest *manifest)
{
    struct seal last = {0};
    bool has_oldest = false, ends_whole = false;
    for (size_t at = 0; at < log->length; at += record_at(log, at)->length) {
        if (!is_framed(log, at))
            return false;
        ends_whole = record_at(log, at)->type == RECORD_SEAL;
        if (!ends_whole)
            continue;
        const struct seal *seal = (const struct seal *)(record_at(log, at) + 1);
        if (seal->sequence <= last.sequence || seal->sequence > SEQUENCE_MAX || seal->epoch == 0 ||
            (has_oldest && seal->epoch != last.epoch + 1))
            return false;
        has_oldest |= memcmp(seal, &manifest->oldest, sizeof *seal) == 0;
        last = *seal;
    }
    return has_oldest && ends_whole && memcmp(&last, &manifest->newest, sizeof last) == 0;
}

static int get_part(struct s3 *s3, const struct index_part *part, struct http_answer *answer,
                    struct records *log)
{
    int status = s3_get(s3, file_name(FILE_INDEX, part->id).text, part->length, answer);
    if (status)
        return status;
    if (answer->length != part->length ||
        hash64(answer->bytes, answer->length, part->id) != part->checksum)
        return fail_damaged(s3_url(s3), "fails its checksum");
    if (!array_reserve(&log->bytes, &log->capacity, log->length + answer->length + 1, 1))
        return fail_memory();
    memcpy(log->bytes + log->length, answer->bytes, answer->length);
    log->length += answer->length;
    return CONCORDIA_OK;
}

int log_get(struct s3 *s3, const struct manifest *manifest, struct records *log)
{
    struct http_answer answer = {0};
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < manifest->part_count && !status; i++)
        status = get_part(s3, &manifest->parts[i], &answer, log);
    free(answer.bytes);
    if (!status && !matches(log, manifest))
        return fail_damaged(s3_url(s3), "does not match its manifest");
    return status;
}

bool log_next(const struct records *log, size_t *at, struct records *group)
{
    if (*at >= log->length)
        return false;
    *group = (struct records){.bytes = log->bytes + *at};
    do {
        group->last = group->length;
        group->length += record_at(group, group->last)->length;
    } while (record_at(group, group->last)->type != RECORD_SEAL);
    *at += group->length;
    return true;
}

uint64_t group_payload(const struct records *group)
{
    uint64_t bytes = 0;
    struct record record;
    const struct extent *extents;
    for (size_t at = 0; records_next(group, &at, &record);)
        for (size_t i = 0, count = record_extents(&record, &extents); i < count; i++)
            bytes += extent_end(&extents[i]) - extent_start(&extents[i]);
    return bytes;
}

uint64_t group_cost(const struct records *group)
{
    return group_payload(group) + group->length + FORMAT_PAGE;
}
