/*
 * Opening a store. The input is a few fields of the header and then the journal, whose checksums
 * are mended so that what lies behind them is reached. Whatever opens must also take an epoch.
 */
#include "base/error.h"
#include "base/hash.h"
#include "store/header.h"
#include "store/inspect.h"
#include "store/verify.h"
#include "tests/fuzz/fuzz.h"

struct preamble {
    uint8_t is_disk, floor, durable, journal_segment;
    uint8_t superblock_offset, superblock_change;
    uint8_t spoilt_record, activity_fill;
};

static _Alignas(FORMAT_PAGE) unsigned char arena[MIB];

static int read_arena(struct medium *medium, uint64_t offset, void *bytes, size_t length)
{
    require(offset <= medium->size && length <= medium->size - offset);
    memcpy(bytes, arena + offset, length);
    return 0;
}

static int write_arena(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    require(offset <= medium->size && length <= medium->size - offset &&
            (offset | length) % medium->sector == 0);
    memcpy(arena + offset, bytes, length);
    return 0;
}

static int finish(struct medium *medium, enum medium_stage stage)
{
    (void)medium, (void)stage;
    return 0;
}

static void close_arena(struct medium *medium, bool keep_mapping)
{
    (void)medium, (void)keep_mapping;
}

/* An extent whose checksum is 0 gets the right one. */
static void mend_extents(struct record_header *record)
{
    for (size_t at = record_body_offset(record->name_length);
         record->type == RECORD_WRITE && at + sizeof(struct extent) <= record->length;
         at += sizeof(struct extent)) {
        struct extent *extent = (struct extent *)((char *)record + at);
        if (!extent->checksum && extent->arena_offset < MIB &&
            extent->length < MIB - extent->arena_offset)
            extent->checksum = hash64(arena + extent->arena_offset, extent->length, 0);
    }
}

static void lay_journal(const struct superblock *superblock, const struct preamble *preamble,
                        const uint8_t *bytes, size_t length)
{
    uint64_t at = segment_offset(superblock, preamble->journal_segment),
             seed = superblock->store_id;
    struct record_header head;
    for (unsigned count = 1; length >= sizeof head;
         count++, bytes += head.length, length -= head.length) {
        memcpy(&head, bytes, sizeof head);
        if (head.length < sizeof head || head.length % RECORD_ALIGNMENT || head.length > length ||
            at + head.length > MIB)
            return;
        struct record_header *record = memcpy(arena + at, bytes, head.length);
        mend_extents(record);
        seed = record->checksum =
            record_checksum(record, seed) + (count == preamble->spoilt_record);
        bool links = head.type == RECORD_LINK && head.length == LINK_BYTES;
        at = links ? segment_offset(superblock, *(const uint8_t *)(record + 1)) : at + head.length;
    }
}

static void lay_out(struct medium *medium, const struct preamble *preamble, const uint8_t *bytes,
                    size_t length)
{
    memset(arena, 0, sizeof arena);
    require(header_create_on_device(medium, "fuzz", 0, true) == CONCORDIA_OK);
    struct header *header = (struct header *)arena;
    struct superblock *superblock = &header->superblock;
    superblock->store_id = 1;
    lay_journal(superblock, preamble, bytes, length);
    memset(&header->activity, preamble->activity_fill,
           sizeof *header - offsetof(struct header, activity));
    arena[preamble->superblock_offset % 64] ^= preamble->superblock_change;
    superblock->checksum = superblock_checksum(superblock);
    struct anchor *anchor = &header->anchor_pages[0].anchor;
    *anchor = (struct anchor){.journal_seed = 1,
                              .floor = preamble->floor,
                              .durable = preamble->durable,
                              .journal_segment = preamble->journal_segment};
    anchor->checksum = anchor_checksum(anchor, superblock);
}

static int add_piece(void *digest, uint64_t offset, const void *bytes, uint64_t length)
{
    for (uint64_t i = 0; i < length; i += 509 - (offset + i) % 509)
        if ((offset + i) % 509 == 0)
            *(uint64_t *)digest =
                hash64((const char *)bytes + i, 1, *(uint64_t *)digest + offset + i);
    return CONCORDIA_OK;
}

/* Of the objects that cannot be evicted. 0: some cannot be read. */
static uint64_t digest_objects(struct store *store)
{
    struct store_listing *listing;
    size_t count;
    uint64_t digest = 1;
    require(store_list(store, &listing, &count) == CONCORDIA_OK);
    for (size_t i = 0; i < count && digest; i++) {
        if (listing[i].facts.is_cache)
            continue;
        digest = hash64(listing[i].name, strlen(listing[i].name), digest + listing[i].facts.size);
        if (store_read(store, listing[i].name, 0, listing[i].facts.size, add_piece, &digest))
            digest = 0;
    }
    store_listing_free(listing, count);
    return digest;
}

static int count_epoch(void *count, const struct seal *seal, const struct records *changes)
{
    (void)seal, (void)changes;
    ++*(uint64_t *)count;
    return CONCORDIA_OK;
}

static void write_and_reopen(struct store_request request)
{
    struct store *store;
    request.mode = STORE_MAINTAIN;
    if (store_open(&request, &store))
        return;
    uint64_t digest = digest_objects(store);
    bool near_the_end = store->catalog.sealed.sequence > SEQUENCE_MAX - 16;
    store_end_epoch(store, 0);
    store_seal(store);
    move_segments(store, (struct move_order){move_break_even(store), .gain = 1}, &(bool){false});
    rewrite_for_room(store);
    store_close(store, true);

    request.mode = STORE_READ;
    if (near_the_end)
        return;
    require(store_open(&request, &store) == CONCORDIA_OK);
    require(!digest || digest_objects(store) == digest);
    store_walk(store, count_epoch, &(uint64_t){0});
    store_close(store, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct medium_ops ops = {read_arena, write_arena, NULL, finish, close_arena};
    struct medium medium = {&ops, .size = MIB, .sector = 1, .base = arena, .fd = -1};
    struct preamble preamble;
    if (length < sizeof preamble)
        return 0;
    memcpy(&preamble, bytes, sizeof preamble);
    lay_out(&medium, &preamble, bytes + sizeof preamble, length - sizeof preamble);
    if (preamble.is_disk % 2) {
        medium.sector = FORMAT_PAGE;
        medium.base = NULL;
    }

    struct store_request request = {"fuzz", STORE_MAINTAIN, .medium = &medium};
    struct verification result;
    error_set("%s", "");
    if (store_verify(&request, NULL, &result))
        require(error_message()[0]);
    verification_free(&result);
    write_and_reopen(request);
    return 0;
}
