#include "store/records.h"

#include "base/error.h"
#include "base/util.h"

#define KEPT_BYTES MIB /* by an empty list, so that one large epoch leaves nothing behind */

/* NULL: no memory. */
static unsigned char *extend(struct records *records, size_t length)
{
    if (!records->exhausted)
        records->exhausted =
            !array_reserve(&records->bytes, &records->capacity, records->length + length, 1);
    if (records->exhausted)
        return NULL;
    records->length += length;
    return records->bytes + records->length - length;
}

void records_add(struct records *records, enum record_type type, const char *name, const void *body,
                 size_t body_length)
{
    size_t name_length = name ? strlen(name) : 0, head = record_body_offset(name_length);
    unsigned char *bytes = extend(records, head + body_length);
    if (!bytes)
        return;
    records->last = (size_t)(bytes - records->bytes);
    *record_at(records, records->last) =
        (struct record_header){.length = (uint32_t)(head + body_length),
                               .type = (uint8_t)type,
                               .name_length = (uint16_t)name_length};
    if (name)
        strncpy((char *)bytes + sizeof(struct record_header), name,
                head - sizeof(struct record_header));
    if (body)
        memcpy(bytes + head, body, body_length);
}

static bool last_takes_extent(const struct records *records, const char *name)
{
    if (records->length == 0)
        return false;
    const struct record_header *last = record_at(records, records->last);
    return last->type == RECORD_WRITE && last->name_length == strlen(name) &&
           last->length <
               record_body_offset(last->name_length) + EXTENTS_PER_RECORD * sizeof(struct extent) &&
           memcmp(last + 1, name, last->name_length) == 0;
}

void records_add_extent(struct records *records, const char *name, const struct extent *extent)
{
    if (!last_takes_extent(records, name))
        records_add(records, RECORD_WRITE, name, NULL, 0);
    unsigned char *bytes = extend(records, sizeof *extent);
    if (!bytes)
        return;
    memcpy(bytes, extent, sizeof *extent);
    record_at(records, records->last)->length += sizeof *extent;
}

void records_copy(struct records *records, const void *bytes, size_t length)
{
    size_t start = records->length;
    unsigned char *copy = length ? extend(records, length) : NULL;
    if (!copy)
        return;
    memcpy(copy, bytes, length);
    for (size_t at = start; at < records->length; at += record_at(records, at)->length)
        records->last = at;
}

int records_check(const struct records *records)
{
    return records->exhausted ? fail_memory() : CONCORDIA_OK;
}

bool records_next(const struct records *records, size_t *at, struct record *record)
{
    if (*at >= records->length)
        return false;
    struct record_header *header = record_at(records, *at);
    size_t head = record_body_offset(header->name_length);
    record->header = header;
    memcpy(record->name, header + 1, header->name_length);
    record->name[header->name_length] = '\0';
    record->body = (unsigned char *)header + head;
    record->body_length = header->length - head;
    *at += header->length;
    return true;
}

void records_reset(struct records *records)
{
    if (records->capacity > KEPT_BYTES)
        records_free(records);
    records->length = 0;
    records->exhausted = false;
}

void records_free(struct records *records)
{
    free(records->bytes);
    *records = (struct records){0};
}
