/* Room comes back: how much it costs, what holds it up, and what is left of the old bytes. */
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "tests/store/media.h"

#define PIECE (64 * KIB)

static unsigned char bytes[MIB];

static const unsigned char *piece_for(uint64_t seed)
{
    fill_random(bytes, PIECE, &seed);
    return bytes;
}

static void overwrite_at_random(concordia_store *store, uint64_t live, uint64_t total,
                                uint64_t *seed)
{
    while (counter(store, "payload_bytes") < total) {
        for (int i = 0; i < 8; i++)
            concordia_write(store, "kv", test_random(seed) % (live - 8 * KIB), bytes,
                            1 + test_random(seed) % (8 * KIB));
        if (commit_and_wait(store, 0, NULL) != CONCORDIA_OK) {
            OK(concordia_acknowledge(store, NULL));
            finish_cleaning(store);
        }
    }
    finish_cleaning(store);
}

/* Under a sanitizer, whose allocator this does not see, the count of extents stands alone. */
static uint64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static uint64_t extent_count(concordia_store *store)
{
    pthread_mutex_lock(&log_of(store)->catalog_lock);
    uint64_t count = log_of(store)->catalog.usage.extents;
    pthread_mutex_unlock(&log_of(store)->catalog_lock);
    return count;
}

START_TEST(a_hundred_times_its_size_takes_flat_memory_and_at_most_twice_the_writes)
{
    use_medium(MEDIUM_MEMORY);
    uint64_t capacity = 4 * MIB, seed = 1;
    concordia_store *store = open_writer(capacity);
    for (uint64_t at = 0; at < capacity / 2; at += PIECE)
        OK(put(store, "kv", at, piece_for(at), PIECE));
    overwrite_at_random(store, capacity / 2, 10 * capacity, &seed);
    uint64_t heap = heap_bytes(), extents = extent_count(store);
    overwrite_at_random(store, capacity / 2, 100 * capacity, &seed);

    ck_assert_uint_eq(counter(store, "live_bytes"), capacity / 2);
    ck_assert_uint_gt(counter(store, "moved_bytes"), capacity);
    ck_assert_uint_le(counter(store, "written_bytes"), 2 * counter(store, "payload_bytes"));
    ck_assert_uint_le(heap_bytes(), heap + 256 * KIB);
    ck_assert_uint_le(extent_count(store), extents + extents / 4);
    OK(concordia_close(store));
}
END_TEST

START_TEST(room_that_only_history_holds_never_refuses_an_epoch)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(2 * MIB);
    pthread_mutex_lock(&log_of(store)->cleaner.working); /* with no help from the cleaner */
    for (uint64_t seed = 0; seed < 12; seed++) {
        fill_random(bytes, sizeof bytes, &(uint64_t){seed});
        OK(put(store, "all", 0, bytes, 700 * KIB));
    }
    pthread_mutex_unlock(&log_of(store)->cleaner.working);
    expect_object(store, "all", bytes, 700 * KIB);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_writer_that_outruns_the_cleaner_is_refused_and_not_stalled)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(2 * MIB);
    pthread_mutex_lock(&log_of(store)->cleaner.working);
    /* Each epoch leaves a little behind, so that no segment dies by itself. */
    uint64_t kept = 0;
    while (concordia_write(store, "kept", 8 * kept, &kept, 8) == CONCORDIA_OK &&
           put(store, "churn", 0, piece_for(0), PIECE / 2) == CONCORDIA_OK)
        kept++;
    OK(concordia_acknowledge(store, NULL));
    ck_assert_uint_eq(counter(store, "refused_full"), 1);
    pthread_mutex_unlock(&log_of(store)->cleaner.working);

    put_patiently(store, "large", 0, bytes, MIB);
    for (uint64_t i = 0, word; i < kept; i++) {
        OK(concordia_read(store, "kept", 8 * i, &word, 8));
        ck_assert_uint_eq(word, i);
    }
    OK(concordia_close(store));
}
END_TEST

START_TEST(the_journal_follows_the_live_data_and_not_the_history)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(8 * MIB), *reader;
    for (uint64_t step = 1; step <= 40000; step++)
        put_patiently(store, "step", 0, &step, sizeof step);
    finish_cleaning(store);
    OK(try_reader(0, &reader));
    ck_assert_uint_le(log_of(reader)->journal.chain.bytes, 600 * KIB);
    expect_object(reader, "step", &(uint64_t){40000}, 8);
    OK(concordia_close(reader));
    OK(concordia_close(store));
}
END_TEST

/* Returns how many epochs were sealed before one was refused, with the cleaner doing all it can. */
static uint64_t overwrite_until_refused(concordia_store *store, uint64_t most)
{
    uint64_t count = 0;
    for (; count < most; count++) {
        finish_cleaning(store);
        if (put(store, "kv", 0, piece_for(sealed(store).epoch + 1), PIECE))
            break;
    }
    return count;
}

START_TEST(a_reader_holds_the_floor_until_it_leaves)
{
    if (!use_medium(_i))
        return;
    setenv("CONCORDIA_HOLD_MS", "3600000", 1);
    concordia_store *store = open_writer(MIB), *reader;
    ck_assert_uint_eq(overwrite_until_refused(store, 30), 30);
    OK(try_reader(0, &reader));
    ck_assert_uint_lt(overwrite_until_refused(store, 30), 16);
    expect_object(reader, "kv", piece_for(30), PIECE);
    OK(concordia_close(reader));
    ck_assert_uint_eq(overwrite_until_refused(store, 30), 30);
    ck_assert_uint_eq(counter(store, "holds_expired"), 0);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_hold_expires_and_the_read_then_fails)
{
    if (!use_medium(_i))
        return;
    setenv("CONCORDIA_HOLD_MS", "30", 1);
    concordia_store *store = open_writer(MIB), *reader;
    OK(put(store, "kv", 0, piece_for(1), PIECE));
    OK(try_reader(0, &reader));
    for (uint64_t seed = 2; seed < 40; seed++)
        put_patiently(store, "kv", 0, piece_for(seed), PIECE);
    ck_assert_uint_eq(counter(store, "holds_expired"), 1);
    FAILS(concordia_read(reader, "kv", 0, bytes, PIECE), CONCORDIA_EXPIRED, "CONCORDIA_HOLD_MS");
    OK(concordia_close(reader));
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_kept_epoch_and_all_after_it_stay_readable)
{
    if (!use_medium(_i))
        return;
    setenv("CONCORDIA_HOLD_MS", "1", 1);
    concordia_store *store = open_writer(MIB), *reader;
    overwrite_until_refused(store, 30);
    FAILS(concordia_keep(store, 2), CONCORDIA_EXPIRED, "no longer has epoch 2");
    FAILS(try_reader(2, &reader), CONCORDIA_EXPIRED, "its oldest is");
    FAILS(try_reader(31, &reader), CONCORDIA_INVALID, "its newest is 30");

    OK(concordia_keep(store, 29));
    uint64_t newest = 30 + overwrite_until_refused(store, 30);
    ck_assert(newest > 33 && newest < 45);
    FAILS(concordia_compact(store, 0), CONCORDIA_INVALID, "epoch 29 is to be kept");

    /* The next writer's cleaner would give them up at once. */
    OK(concordia_close(store));
    OK(concordia_open(&(struct concordia_options){sizeof(struct concordia_options), medium_path(),
                                                  IDENTITY, .keep = 1},
                      &store));
    overwrite_until_refused(store, 1);
    for (uint64_t epoch = 29; epoch <= newest; epoch++) {
        OK(try_reader(epoch, &reader));
        expect_object(reader, "kv", piece_for(epoch), PIECE);
        OK(concordia_close(reader));
    }

    /* A floor that follows a few epochs behind costs no commit. */
    for (int i = 0; i < 60; i++) {
        OK(concordia_keep(store, sealed(store).epoch - 3));
        ck_assert_uint_eq(overwrite_until_refused(store, 1), 1);
    }
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_full_store_can_always_be_emptied)
{
    if (!use_medium(_i % MEDIA))
        return;
    concordia_store *store = open_writer(MIB);
    char name[CONCORDIA_NAME_MAX + 1];
    int count = 0, width = _i < MEDIA ? 1 : CONCORDIA_NAME_MAX;
    for (int refusals = 0; refusals < 3;) {
        snprintf(name, sizeof name, "%0*d", width, count);
        int status = put(store, name, 0, bytes, _i < MEDIA ? 3000 : 1);
        count += !status;
        refusals = status ? refusals + 1 : 0;
        finish_cleaning(store);
    }
    ck_assert_int_gt(count, 150);
    for (int i = 0; i < 300; i++) { /* drops that free nothing */
        OK(concordia_drop(store, name));
        OK(commit_and_wait(store, 0, NULL));
    }
    while (count-- > 0) {
        snprintf(name, sizeof name, "%0*d", width, count);
        OK(concordia_drop(store, name));
        OK(commit_and_wait(store, 0, NULL));
    }
    OK(concordia_compact(store, 0));
    OK(put(store, "large", 0, bytes, 640 * KIB));
    OK(concordia_close(store));
}
END_TEST

/* An epoch of more and more scattered pieces, each of which the index must describe. */
START_TEST(no_epoch_is_admitted_that_leaves_too_little_for_a_rewrite)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(2 * MIB);
    int admitted = 0;
    for (uint64_t pieces = 3500; pieces < 7000; pieces += 250) {
        for (uint64_t i = 0; i < pieces; i++)
            concordia_write(store, "kv", 512 * i, bytes, 256);
        admitted += commit_and_wait(store, 0, NULL) == CONCORDIA_OK;
        OK(concordia_acknowledge(store, NULL));
        for (int i = 0; i < 20; i++) {
            OK(concordia_drop(store, "nothing"));
            OK(commit_and_wait(store, 0, NULL));
        }
        OK(concordia_drop(store, "kv"));
        OK(commit_and_wait(store, 0, NULL));
        OK(concordia_compact(store, 0));
    }
    ck_assert(admitted > 0 && admitted < 14);
    OK(concordia_close(store));
}
END_TEST

START_TEST(the_cleaner_comes_to_rest_after_a_large_drop)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(8 * MIB);
    for (uint64_t i = 0; i < 40000; i++)
        OK(concordia_write(store, "kv", 32 * i, bytes, 16));
    OK(commit_and_wait(store, 0, NULL));
    OK(concordia_drop(store, "kv"));
    OK(commit_and_wait(store, 0, NULL));
    finish_cleaning(store);
    ck_assert_uint_le(counter(store, "journal_rewrites"), 2);
    ck_assert_uint_le(counter(store, "used_bytes"), 128 * KIB);
    OK(concordia_close(store));
}
END_TEST

START_TEST(room_in_many_half_filled_segments_is_gathered)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(8 * MIB);
    for (uint64_t i = 0; i < 100; i++) {
        OK(concordia_write(store, "kept", CONCORDIA_APPEND, bytes, 40000));
        OK(put(store, "dropped", CONCORDIA_APPEND, bytes, PIECE - 40000));
    }
    OK(concordia_drop(store, "dropped"));
    OK(commit_and_wait(store, 0, NULL));
    pthread_mutex_lock(&log_of(store)->cleaner.working);
    OK(rewrite_for_room(log_of(store))); /* which forgets that those segments were full */
    pthread_mutex_unlock(&log_of(store)->cleaner.working);
    OK(concordia_close(store));

    store = open_writer(0);
    for (int i = 0; i < 3; i++)
        put_patiently(store, "large", CONCORDIA_APPEND, bytes, MIB);
    for (int refusals = 0; refusals < 3; finish_cleaning(store))
        refusals += put(store, "small", CONCORDIA_APPEND, bytes, 50000) != CONCORDIA_OK;
    ck_assert_uint_lt(counter(store, "moved_bytes"), 8 * MIB);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_writer_that_finds_its_journal_damaged_writes_it_anew)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(MIB);
    OK(put(store, "first", 0, "text", 4));
    log_of(store)->medium.base[sizeof(struct header) + 40] ^= 1;
    uint64_t step = 0;
    while (counter(store, "journal_rewrites") == 0) {
        step++;
        put_patiently(store, "step", 0, &step, sizeof step);
    }
    ck_assert_uint_eq(counter(store, "cleaner_errors"), 1);
    OK(concordia_close(store));
    store = open_writer(0);
    expect_object(store, "first", "text", 4);
    expect_object(store, "step", &step, sizeof step);
    OK(concordia_close(store));
}
END_TEST

static char *read_file(size_t *length)
{
    char *contents;
    OK(private_file_read(medium_path(), &contents, length));
    return contents;
}

static bool file_has(const char *text)
{
    size_t length;
    char *contents = read_file(&length);
    bool found = memmem(contents, length, text, strlen(text)) != NULL;
    free(contents);
    return found;
}

#define PUT_TEXT(name, offset, text) OK(put(store, name, offset, text, strlen(text)))

START_TEST(erasing_leaves_nothing_that_the_newest_epoch_lacks)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(MIB);
    PUT_TEXT("SECRET name", 0, "SECRET that was moved");
    PUT_TEXT("notes", 0, "public; SECRET overwritten; public; SECRET cut off");
    OK(concordia_compact(store, 0));
    PUT_TEXT("notes", 8, "------");
    OK(concordia_write(store, "notes", 0, "SECRET never sealed", 19));
    FAILS(concordia_compact(store, CONCORDIA_COMPACT_ERASE), CONCORDIA_INVALID, "commit first");
    FAILS(put(store, "large", 0, bytes, MIB), CONCORDIA_FULL, "");
    OK(concordia_truncate(store, "notes", 34));
    OK(concordia_drop(store, "SECRET name"));
    OK(put(store, "kv", 0, piece_for(1), PIECE));
    ck_assert(file_has("SECRET name") && file_has("SECRET that") && file_has("SECRET cut"));

    FAILS(concordia_compact(store, 2), CONCORDIA_INVALID, "flags");
    OK(concordia_compact(store, CONCORDIA_COMPACT_ERASE));
    ck_assert(!file_has("SECRET"));
    OK(concordia_close(store));
    store = open_writer(0);
    expect_object(store, "notes", "public; ------ overwritten; public", 34);
    expect_object(store, "kv", piece_for(1), PIECE);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_store_that_is_full_of_live_bytes_can_be_erased)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(2 * MIB);
    PUT_TEXT("gone", 0, "SECRET");
    uint64_t count = 0;
    while (put(store, "kv", count * 9000, piece_for(count), 9000) == CONCORDIA_OK)
        count++;
    OK(concordia_drop(store, "gone"));
    OK(commit_and_wait(store, 0, NULL));
    OK(concordia_compact(store, CONCORDIA_COMPACT_ERASE));
    ck_assert(!file_has("SECRET"));
    for (unsigned char read[9000]; count-- > 0;) {
        OK(concordia_read(store, "kv", count * sizeof read, read, sizeof read));
        ck_assert(memcmp(read, piece_for(count), sizeof read) == 0);
    }
    OK(concordia_close(store));
}
END_TEST

START_TEST(the_cleaner_never_gives_damage_a_new_checksum)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(MIB);
    PUT_TEXT("bad", 0, "about to rot");
    PUT_TEXT("good", 0, "its neighbour");
    *(char *)memmem(log_of(store)->medium.base, MIB, "about to rot", 12) ^= 1;
    FAILS(concordia_compact(store, 0), CONCORDIA_DAMAGED, "of \"bad\" fail their checksum");
    FAILS(concordia_compact(store, CONCORDIA_COMPACT_ERASE), CONCORDIA_DAMAGED, "");
    ck_assert_uint_eq(overwrite_until_refused(store, 30), 30);
    FAILS(concordia_read(store, "bad", 0, bytes, 12), CONCORDIA_DAMAGED, "checksum");
    expect_object(store, "good", "its neighbour", 13);

    OK(concordia_drop(store, "bad"));
    OK(commit_and_wait(store, 0, NULL));
    OK(concordia_compact(store, CONCORDIA_COMPACT_ERASE));
    OK(concordia_close(store));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cleaner");
    TCase *tests = test_case(suite, "cleaner");
    tcase_add_test(tests, a_hundred_times_its_size_takes_flat_memory_and_at_most_twice_the_writes);
    tcase_add_loop_test(tests, room_that_only_history_holds_never_refuses_an_epoch, 0, MEDIA);
    tcase_add_loop_test(tests, a_writer_that_outruns_the_cleaner_is_refused_and_not_stalled, 0,
                        MEDIA);
    tcase_add_test(tests, the_journal_follows_the_live_data_and_not_the_history);
    tcase_add_loop_test(tests, a_reader_holds_the_floor_until_it_leaves, 0, MEDIA);
    tcase_add_loop_test(tests, a_hold_expires_and_the_read_then_fails, 0, MEDIA);
    tcase_add_loop_test(tests, a_kept_epoch_and_all_after_it_stay_readable, 0, MEDIA);
    tcase_add_loop_test(tests, a_full_store_can_always_be_emptied, 0, 2 * MEDIA);
    tcase_add_loop_test(tests, no_epoch_is_admitted_that_leaves_too_little_for_a_rewrite, 0, MEDIA);
    tcase_add_test(tests, the_cleaner_comes_to_rest_after_a_large_drop);
    tcase_add_test(tests, room_in_many_half_filled_segments_is_gathered);
    tcase_add_test(tests, a_writer_that_finds_its_journal_damaged_writes_it_anew);
    tcase_add_loop_test(tests, erasing_leaves_nothing_that_the_newest_epoch_lacks, 0, MEDIA);
    tcase_add_loop_test(tests, a_store_that_is_full_of_live_bytes_can_be_erased, 0, MEDIA);
    tcase_add_test(tests, the_cleaner_never_gives_damage_a_new_checksum);
    return suite;
}
