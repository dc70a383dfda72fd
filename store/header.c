#include "store/header.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "store/medium/stream.h"

/* A reader can catch both anchors in mid-write only if the writer laps it, time after time. */
#define ANCHOR_READ_TRIES 100

uint64_t superblock_checksum(const struct superblock *superblock)
{
    size_t skipped = offsetof(struct superblock, version);
    return hash64((const char *)superblock + skipped, sizeof *superblock - skipped, 0);
}

uint64_t anchor_checksum(const struct anchor *anchor, const struct superblock *superblock)
{
    size_t skipped = offsetof(struct anchor, serial);
    return hash64((const char *)anchor + skipped, sizeof *anchor - skipped, superblock->store_id);
}

static bool has_magic(const struct superblock *superblock, const char *magic)
{
    return memcmp(superblock->magic, magic, sizeof superblock->magic) == 0;
}

/* A good checksum behind a bad magic is a damaged store, rather than some other file. */
static int read_claim(struct medium *medium, struct superblock *superblock)
{
    memset(superblock, 0, sizeof *superblock);
    size_t length = min_u64(medium->size, sizeof *superblock);
    int status = length ? medium_read(medium, 0, superblock, length) : CONCORDIA_OK;
    if (!status && !has_magic(superblock, FORMAT_MAGIC) &&
        (has_magic(superblock, FORMAT_MAGIC_UNFINISHED) ||
         superblock->checksum != superblock_checksum(superblock)))
        return fail(CONCORDIA_NOT_FOUND, "%s is not a Concordia store", medium->path);
    return status;
}

int header_check_magic(struct medium *medium)
{
    struct superblock superblock;
    return read_claim(medium, &superblock);
}

static bool geometry_is_sound(const struct superblock *superblock)
{
    return superblock->segment_shift >= SEGMENT_SHIFT_MIN &&
           superblock->segment_shift <= SEGMENT_SHIFT_MAX && superblock->segment_count > 0 &&
           superblock->segment_count <= SEGMENT_COUNT_MAX &&
           segment_offset(superblock, superblock->segment_count) <= superblock->capacity &&
           superblock->identity[CONCORDIA_IDENTITY_MAX] == '\0';
}

int header_read_superblock(struct medium *medium, struct superblock *superblock)
{
    const char *path = medium->path;
    int status = read_claim(medium, superblock);
    if (status)
        return status;
    if (medium->size < sizeof(struct header))
        return fail(CONCORDIA_DAMAGED, "the store %s is cut short, inside its header", path);
    if (!has_magic(superblock, FORMAT_MAGIC))
        return fail(CONCORDIA_DAMAGED,
                    "the store %s is damaged: it should begin with " FORMAT_MAGIC, path);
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

int header_peek(const char *path, enum medium_access access, struct medium *medium,
                struct superblock *superblock)
{
    int status = medium_open(medium, path, access);
    return status ? status : header_read_superblock(medium, superblock);
}

static uint64_t anchor_offset(uint64_t serial)
{
    return offsetof(struct header, anchor_pages) + serial % 2 * FORMAT_PAGE;
}

static bool anchor_is_sound(const struct anchor *anchor, const struct superblock *superblock)
{
    return anchor->checksum == anchor_checksum(anchor, superblock) &&
           anchor->journal_segment < superblock->segment_count &&
           anchor->floor <= anchor->durable && anchor->durable <= SEQUENCE_MAX;
}

int header_read_anchors(struct medium *medium, const struct superblock *superblock, int wanted,
                        struct anchor *anchor)
{
    int found = 0;
    for (int try = 0; try < ANCHOR_READ_TRIES && found < wanted; try++) {
        found = 0;
        for (uint64_t place = 0; place < 2; place++) {
            struct anchor copy;
            int status = medium_read(medium, anchor_offset(place), &copy, sizeof copy);
            if (status == CONCORDIA_SYSTEM)
                return status;
            if (status || !anchor_is_sound(&copy, superblock) || copy.serial % 2 != place)
                continue;
            if (found++ == 0 || copy.serial > anchor->serial)
                *anchor = copy;
        }
    }
    if (found < wanted)
        return fail(CONCORDIA_DAMAGED, "the store %s is damaged: %s", medium->path,
                    found ? "one anchor fails its checksum" : "both anchors fail their checksums");
    return CONCORDIA_OK;
}

uint64_t header_read_counter(struct medium *medium, enum counter counter)
{
    uint64_t value, offset = offsetof(struct header, activity.counters) + counter * sizeof value;
    return medium_read(medium, offset, &value, sizeof value) ? 0 : value;
}

void header_write_page(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    struct stream stream;
    stream_begin(&stream, medium);
    stream_seek(&stream, offset);
    stream_put(&stream, bytes, length);
    stream_end(&stream);
}

void header_write_anchor(struct medium *medium, const struct superblock *superblock,
                         struct anchor *anchor)
{
    anchor->serial++;
    anchor->checksum = anchor_checksum(anchor, superblock);
    header_write_page(medium, anchor_offset(anchor->serial), anchor, sizeof *anchor);
}
