/* Making an empty store, in a new file or on a device. */
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"
#include "store/header.h"
#include "store/inspect.h"
#include "store/leases.h"

#define SEGMENTS_WANTED 1024

static_assert(STORE_MAX_CAPACITY >> SEGMENT_SHIFT_MAX == SEGMENT_COUNT_MAX, "every segment fits");

int header_check_capacity(uint64_t capacity)
{
    if (capacity != 0 && (capacity < STORE_MIN_CAPACITY || capacity > STORE_MAX_CAPACITY))
        return fail(CONCORDIA_INVALID, "a store's size must be from %s to %s, not %s",
                    size_text(STORE_MIN_CAPACITY).text, size_text(STORE_MAX_CAPACITY).text,
                    size_text(capacity).text);
    return CONCORDIA_OK;
}

static int fill_header(struct header *header, const char *identity, uint64_t capacity)
{
    struct superblock *superblock = &header->superblock;
    int status = random_fill(&superblock->store_id, sizeof superblock->store_id);
    if (status)
        return status;
    uint32_t shift = SEGMENT_SHIFT_MIN;
    while (shift < SEGMENT_SHIFT_MAX && capacity >> (shift + 1) >= SEGMENTS_WANTED)
        shift++;
    memcpy(superblock->magic, FORMAT_MAGIC, sizeof superblock->magic);
    superblock->version = FORMAT_VERSION;
    superblock->segment_shift = shift;
    superblock->capacity = capacity;
    superblock->segment_count = (uint32_t)((capacity - sizeof *header) >> shift);
    superblock->created_wall_ns = clock_wall();
    snprintf(superblock->identity, sizeof superblock->identity, "%s", identity);
    superblock->checksum = superblock_checksum(superblock);

    for (uint64_t serial = 0; serial < COUNT_OF(header->anchor_pages); serial++) {
        struct anchor *anchor = &header->anchor_pages[serial].anchor;
        *anchor = (struct anchor){.serial = serial, .journal_seed = superblock->store_id};
        anchor->checksum = anchor_checksum(anchor, superblock);
    }
    return CONCORDIA_OK;
}

/* The caller frees `header`, whatever the outcome. */
static int make_header(const char *identity, uint64_t capacity, struct header **header)
{
    *header = aligned_alloc(FORMAT_PAGE, sizeof **header);
    if (!*header)
        return fail_memory();
    memset(*header, 0, sizeof **header);
    int status = header_check_capacity(capacity);
    return status ? status : fill_header(*header, identity, capacity - capacity % sizeof **header);
}

int header_create_file(const char *path, const char *identity, uint64_t capacity)
{
    if (capacity == 0) {
        uint64_t room;
        int status = medium_free_room(path, &room);
        if (status)
            return status;
        capacity = min_u64(STORE_DEFAULT_CAPACITY, max_u64(room / 2, STORE_MIN_CAPACITY));
    }
    struct header *header;
    int status = make_header(identity, capacity, &header);
    if (!status)
        status = medium_create(path, header->superblock.capacity, header, sizeof *header);
    free(header);
    return status;
}

static int check_vacant(const struct medium *medium, uint64_t capacity, bool forced)
{
    struct header *header = (struct header *)medium->base;
    const char *magic = header->superblock.magic;
    if (memcmp(magic, FORMAT_MAGIC, sizeof header->superblock.magic) == 0)
        return leases_are_outstanding(header)
                   ? fail(CONCORDIA_LOCKED, "the last writer of %s may still be writing to it",
                          medium->path)
                   : CONCORDIA_OK;
    if (forced || memcmp(magic, FORMAT_MAGIC_UNFINISHED, sizeof header->superblock.magic) == 0 ||
        is_all_zero(medium->base, capacity))
        return CONCORDIA_OK;
    return fail(CONCORDIA_INVALID,
                "%s holds something other than a store, and is left as it is; to overwrite it, set "
                "CONCORDIA_OVERWRITE to its path",
                medium->path);
}

/* The magic is one atomic store, so a crash leaves what was there, a claim, or a whole store. */
static int write_header(struct medium *medium, const struct header *header)
{
    size_t magic = sizeof header->superblock.magic;
    medium_write(medium, 0, FORMAT_MAGIC_UNFINISHED, magic);
    medium_barrier(medium);
    medium_write(medium, magic, (const char *)header + magic, sizeof *header - magic);
    medium_barrier(medium);
    medium_write(medium, 0, header, magic);
    return medium_barrier(medium);
}

int header_create_on_device(struct medium *medium, const char *identity, uint64_t capacity,
                            bool forced)
{
    if (capacity > medium->size)
        return fail(CONCORDIA_FULL, "cannot create a store of %s on %s, which has %s",
                    size_text(capacity).text, medium->path, size_text(medium->size).text);
    struct header *header;
    int status = make_header(
        identity, capacity ? capacity : min_u64(medium->size, STORE_MAX_CAPACITY), &header);
    if (!status)
        status = check_vacant(medium, header->superblock.capacity, forced);
    if (!status)
        status = write_header(medium, header);
    free(header);
    return status;
}
