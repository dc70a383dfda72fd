#include "store/header.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"
#include "store/inspect.h"

#define SEGMENTS_WANTED 1024

static_assert(STORE_MAX_CAPACITY >> SEGMENT_SHIFT_MAX == SEGMENT_COUNT_MAX, "every segment fits");

/* A reader can catch both anchors in mid-write only if the writer laps it, time after time. */
#define ANCHOR_READ_TRIES 100

static uint64_t superblock_checksum(const struct superblock *superblock)
{
    size_t skipped = offsetof(struct superblock, version);
    return hash64((const char *)superblock + skipped, sizeof *superblock - skipped, 0);
}

static uint64_t anchor_checksum(const struct anchor *anchor, const struct superblock *superblock)
{
    size_t skipped = offsetof(struct anchor, serial);
    return hash64((const char *)anchor + skipped, sizeof *anchor - skipped, superblock->store_id);
}

int header_check_capacity(uint64_t capacity)
{
    if (capacity != 0 && (capacity < STORE_MIN_CAPACITY || capacity > STORE_MAX_CAPACITY))
        return fail(CONCORDIA_INVALID, "a store's size must be from %s to %s, not %s",
                    size_text(STORE_MIN_CAPACITY).text, size_text(STORE_MAX_CAPACITY).text,
                    size_text(capacity).text);
    return CONCORDIA_OK;
}

static int choose_capacity(const char *path, uint64_t *capacity)
{
    if (*capacity == 0) {
        uint64_t room;
        int status = medium_free_room(path, &room);
        if (status)
            return status;
        *capacity = min_u64(STORE_DEFAULT_CAPACITY, max_u64(room / 2, STORE_MIN_CAPACITY));
    }
    int status = header_check_capacity(*capacity);
    *capacity -= *capacity % sizeof(struct header);
    return status;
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

int header_create(const char *path, const char *identity, uint64_t capacity)
{
    int status = choose_capacity(path, &capacity);
    if (status)
        return status;
    struct header *header = aligned_alloc(FORMAT_PAGE, sizeof *header);
    if (!header)
        return fail_memory();
    memset(header, 0, sizeof *header);
    status = fill_header(header, identity, capacity);
    if (!status)
        status = medium_create(path, capacity, header, sizeof *header);
    free(header);
    return status;
}

bool header_has_magic(const struct medium *medium)
{
    size_t length = strlen(FORMAT_MAGIC);
    return medium->size >= length && memcmp(medium->base, FORMAT_MAGIC, length) == 0;
}

static bool geometry_is_sound(const struct superblock *superblock)
{
    return superblock->segment_shift >= SEGMENT_SHIFT_MIN &&
           superblock->segment_shift <= SEGMENT_SHIFT_MAX && superblock->segment_count > 0 &&
           superblock->segment_count <= SEGMENT_COUNT_MAX &&
           segment_offset(superblock, superblock->segment_count) <= superblock->capacity &&
           superblock->identity[CONCORDIA_IDENTITY_MAX] == '\0';
}

int header_read_superblock(const struct medium *medium, struct superblock *superblock)
{
    const char *path = medium->path;
    if (!header_has_magic(medium))
        return fail(CONCORDIA_NOT_FOUND, "%s is not a Concordia store", path);
    if (medium->size < sizeof(struct header))
        return fail(CONCORDIA_DAMAGED, "the store %s is cut short, inside its header", path);
    *superblock = header_of(medium)->superblock;
    if (superblock->checksum != superblock_checksum(superblock))
        return fail(CONCORDIA_DAMAGED, "the store %s is damaged: bad superblock checksum", path);
    if (superblock->version != FORMAT_VERSION || superblock->required_features != 0)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the store %s needs a later Concordia (format %u, features %#" PRIx64 ")", path,
                    superblock->version, superblock->required_features);
    if (!geometry_is_sound(superblock))
        return fail(CONCORDIA_DAMAGED, "the store %s is damaged: impossible superblock", path);
    if (medium->size < superblock->capacity)
        return fail(CONCORDIA_DAMAGED,
                    "the store %s is cut short: %" PRIu64 " of %" PRIu64 " bytes", path,
                    medium->size, superblock->capacity);
    return CONCORDIA_OK;
}

int header_read_anchor(const struct medium *medium, const struct superblock *superblock,
                       struct anchor *anchor)
{
    bool found = false;
    for (int try = 0; try < ANCHOR_READ_TRIES && !found; try++) {
        for (uint64_t place = 0; place < 2; place++) {
            struct anchor copy = header_of(medium)->anchor_pages[place].anchor;
            if (copy.checksum != anchor_checksum(&copy, superblock) || copy.serial % 2 != place ||
                copy.journal_segment >= superblock->segment_count)
                continue;
            if (!found || copy.serial > anchor->serial)
                *anchor = copy;
            found = true;
        }
        medium_barrier(medium); /* pairs with the writer's, between the records and the anchor */
    }
    if (!found)
        return fail(CONCORDIA_DAMAGED, "the store %s is damaged: both anchors fail their checksums",
                    medium->path);
    return CONCORDIA_OK;
}

void header_write_anchor(const struct medium *medium, const struct superblock *superblock,
                         struct anchor *anchor)
{
    anchor->serial++;
    anchor->checksum = anchor_checksum(anchor, superblock);
    header_of(medium)->anchor_pages[anchor->serial % 2].anchor = *anchor;
}

int header_peek(const char *path, struct medium *medium, struct superblock *superblock)
{
    int status = medium_open(medium, path, false);
    return status ? status : header_read_superblock(medium, superblock);
}
