/* Damage is reported, never returned as data or taken for a torn tail; a torn tail is cut. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "store/journal.h"
#include "tests/core/fixture.h"

#define EPOCHS 3
#define PIECE 100

static unsigned char contents[EPOCHS * PIECE];
static unsigned char *arena;
static struct header *header;

static void append_epoch(uint64_t step)
{
    concordia_store *store = open_store("store", MIB);
    OK(concordia_write(store, "text", CONCORDIA_APPEND, contents + (step - 1) * PIECE, PIECE));
    OK(commit_and_wait(store, step, NULL));
    OK(concordia_close(store));
}

static void make_store(uint64_t epochs)
{
    fill_random(contents, sizeof contents, &(uint64_t){7});
    for (uint64_t step = 1; step <= epochs; step++)
        append_epoch(step);
    int fd = open(scratch_path("store"), O_RDWR);
    arena = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert(arena != MAP_FAILED);
    header = (struct header *)arena;
    close(fd);
}

static size_t journal_end(void)
{
    size_t end = sizeof *header;
    while (((struct record_header *)(arena + end))->length)
        end += ((struct record_header *)(arena + end))->length;
    return end;
}

static void expect_epoch(uint64_t epoch)
{
    concordia_store *store = open_reader("store");
    ck_assert_uint_eq(sealed(store).epoch, epoch);
    expect_object(store, "text", contents, epoch * PIECE);
    OK(concordia_close(store));
}

static void expect_refusal(int status, const char *words)
{
    uint64_t before = hash64(arena, MIB, 0);
    struct concordia_options options = store_options("store", 0, 0);
    FAILS(concordia_open(&options, &(concordia_store *){NULL}), status, words);
    ck_assert_uint_eq(hash64(arena, MIB, 0), before);
}

START_TEST(a_flipped_bit_in_any_record_is_damage)
{
    make_store(EPOCHS);
    for (size_t at = sizeof *header, end = journal_end(); at < end; at++) {
        arena[at] ^= 1 << at % 8;
        expect_refusal(CONCORDIA_DAMAGED, "the record at byte");
        arena[at] ^= 1 << at % 8;
    }
    expect_epoch(EPOCHS);
}
END_TEST

START_TEST(a_flipped_bit_in_the_payload_fails_the_restore)
{
    make_store(EPOCHS);
    unsigned char *second = memmem(arena, MIB, contents + PIECE, PIECE), memory[sizeof contents];
    ck_assert_ptr_nonnull(second);
    second[PIECE - 1] ^= 1;

    concordia_store *store = open_store("store", 0);
    OK(concordia_read(store, "text", 0, memory, PIECE));
    FAILS(concordia_read(store, "text", PIECE, memory, 1), CONCORDIA_DAMAGED,
          "100 bytes at offset 100 of \"text\"");
    concordia_address base = (uintptr_t)memory;
    open_region(store, "text", flat_view(CONCORDIA_MEMORY_HOST, &base, PIECE, EPOCHS),
                CONCORDIA_TRACK_SHADOW, 0);
    struct concordia_point point = {1, 1, 1};
    FAILS(concordia_restore(store, NULL, &point), CONCORDIA_DAMAGED, "checksum");
    ck_assert_uint_eq(point.epoch, 0);
    FAILS(concordia_commit(store, 9, NULL, 0, NULL), CONCORDIA_INVALID, "not been restored");
    OK(concordia_close(store));

    second[PIECE - 1] ^= 1;
    expect_epoch(EPOCHS);
}
END_TEST

START_TEST(either_anchor_is_enough)
{
    make_store(EPOCHS);
    header->anchor_pages[_i].anchor.durable ^= 64;
    expect_epoch(EPOCHS);
    header->anchor_pages[!_i].anchor.serial ^= 2;
    expect_refusal(CONCORDIA_DAMAGED, "both anchors");
}
END_TEST

START_TEST(the_superblock_is_checked)
{
    make_store(1);
    struct superblock *superblock = &header->superblock;
    superblock->required_features = 1;
    expect_refusal(CONCORDIA_DAMAGED, "superblock");
    superblock->checksum = hash64(&superblock->version, FORMAT_PAGE - 16, 0);
    expect_refusal(CONCORDIA_UNSUPPORTED, "needs a later Concordia (format 1, features 0x1)");
    superblock->required_features = 0;
    superblock->version = UINT32_MAX;
    superblock->checksum = hash64(&superblock->version, FORMAT_PAGE - 16, 0);
    expect_refusal(CONCORDIA_UNSUPPORTED, "needs a later Concordia (format 4294967295,");
}
END_TEST

START_TEST(a_file_cut_short_is_damage)
{
    make_store(1);
    struct concordia_options options = store_options("store", 0, 0);
    for (off_t length = MIB - 1; length >= 8; length /= 2) {
        ck_assert_int_eq(truncate(options.path, length), 0);
        FAILS(concordia_open(&options, &(concordia_store *){NULL}), CONCORDIA_DAMAGED, "cut short");
    }
}
END_TEST

/* As if the writer had died after each byte of the last epoch's records. */
START_TEST(a_torn_tail_is_cut_at_every_length)
{
    static unsigned char before[MIB], after[MIB];
    make_store(EPOCHS - 1);
    size_t start = journal_end();
    memcpy(before, arena, MIB);
    append_epoch(EPOCHS);
    size_t end = journal_end();
    memcpy(after, arena, MIB);

    for (size_t cut = start; cut <= end; cut++) {
        memcpy(arena, after, MIB);
        memcpy(arena, before, sizeof *header);
        memset(arena + cut, 0xee, end - cut);
        bool whole = memcmp(arena + start, after + start, end - start) == 0;
        expect_epoch(whole ? EPOCHS : EPOCHS - 1);
        if (!whole)
            append_epoch(EPOCHS);
        expect_epoch(EPOCHS);
    }
}
END_TEST

/* The seal behind a torn record is intact, and must not seal what replaces it. */
START_TEST(a_stale_commit_does_not_rejoin_the_chain)
{
    static unsigned char before[sizeof(struct header)], stale[64];
    make_store(EPOCHS - 1);
    size_t start = journal_end(), commit_bytes = sizeof(struct record_header) + sizeof(struct seal);
    memcpy(before, arena, sizeof before);
    append_epoch(EPOCHS);
    size_t commit = journal_end() - commit_bytes;
    memcpy(stale, arena + commit, commit_bytes);

    memcpy(arena, before, sizeof before);
    arena[start] ^= 1;
    append_epoch(EPOCHS);
    ck_assert_uint_eq(journal_end() - commit_bytes, commit);
    memcpy(arena, before, sizeof before);
    memcpy(arena + commit, stale, commit_bytes);
    expect_epoch(EPOCHS - 1);
}
END_TEST

static struct record_header *add_record(struct record_header *last, struct record_header record,
                                        const void *body)
{
    struct record_header *added = (void *)((char *)last + last->length);
    *added = record;
    memcpy(added + 1, body, record.length - sizeof record);
    added->checksum = record_checksum(added, last->checksum);
    return added;
}

/* A record of a type from a later release, in an amendment. */
START_TEST(an_unknown_record_is_skipped_only_if_it_says_so)
{
    make_store(EPOCHS - 1);
    struct seal seal = *(struct seal *)(arena + journal_end() - sizeof seal);
    struct record_header *later =
        add_record((void *)(arena + journal_end() - sizeof seal - sizeof *later),
                   (struct record_header){
                       .length = sizeof *later, .type = 200, .flags = _i ? RECORD_SKIPPABLE : 0},
                   "");
    seal.sequence++;
    add_record(later,
               (struct record_header){.length = sizeof *later + sizeof seal, .type = RECORD_SEAL},
               &seal);
    if (_i) {
        append_epoch(EPOCHS);
        expect_epoch(EPOCHS);
        ck_assert_int_eq(later->type, 200);
    } else {
        expect_refusal(CONCORDIA_UNSUPPORTED, "record type 200");
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("damage");
    TCase *tests = test_case(suite, "damage");
    tcase_add_test(tests, a_flipped_bit_in_any_record_is_damage);
    tcase_add_test(tests, a_flipped_bit_in_the_payload_fails_the_restore);
    tcase_add_loop_test(tests, either_anchor_is_enough, 0, 2);
    tcase_add_test(tests, the_superblock_is_checked);
    tcase_add_loop_test(tests, an_unknown_record_is_skipped_only_if_it_says_so, 0, 2);
    tcase_add_test(tests, a_file_cut_short_is_damage);
    tcase_add_test(tests, a_torn_tail_is_cut_at_every_length);
    tcase_add_test(tests, a_stale_commit_does_not_rejoin_the_chain);
    return suite;
}
