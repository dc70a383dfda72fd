/* Cache objects, and the limit on the number of objects. */
#include "base/clock.h"
#include "tests/store/media.h"

#define BLOCK (32 * KIB)
#define BLOCKS 24

static unsigned char bytes[4 * MIB];

static const char *block_name(int number)
{
    static char name[24];
    snprintf(name, sizeof name, "block %d", number);
    return name;
}

static int add_block(concordia_store *store, int number, size_t length)
{
    fill_random(bytes, length, &(uint64_t){(uint64_t)number});
    concordia_write(store, block_name(number), 0, bytes, length);
    concordia_set_cache(store, block_name(number), true);
    int status = commit_and_wait(store, 0, NULL);
    OK(concordia_acknowledge(store, NULL));
    return status;
}

static bool has_block(concordia_store *store, int number)
{
    return concordia_size(store, block_name(number), &(uint64_t){0}) == CONCORDIA_OK;
}

static concordia_store *open_with_blocks(void)
{
    concordia_store *store = open_writer(2 * MIB);
    for (int number = 0; number < BLOCKS; number++)
        OK(add_block(store, number, BLOCK));
    return store;
}

START_TEST(the_least_recently_used_go_first_even_after_a_restart)
{
    if (!use_medium(_i % MEDIA))
        return;
    concordia_store *store = open_with_blocks();
    int order[BLOCKS]; /* the odd ones, as they were written; then the even ones, as they are used
                        */
    for (int i = 0; i < BLOCKS; i++) {
        order[i] = i < BLOCKS / 2 ? 2 * i + 1 : 2 * (BLOCKS - 1 - i);
        if (i >= BLOCKS / 2 && i % 2)
            OK(concordia_set_cache(store, block_name(order[i]), true));
        else if (i >= BLOCKS / 2)
            OK(concordia_read(store, block_name(order[i]), 0, bytes, 1));
    }
    if (_i >= MEDIA) {
        OK(put(store, "kept", 0, bytes, 1));
        OK(concordia_compact(store, 0));
        OK(concordia_close(store));
        store = open_writer(0);
    }

    int gone = 0, stages = 0;
    for (uint64_t at = 0; gone < BLOCKS; at += BLOCK) {
        put_patiently(store, "kept", at, bytes, BLOCK);
        finish_cleaning(store);
        pthread_mutex_lock(&log_of(store)->cleaner.working);
        stages += !has_block(store, order[gone]);
        while (gone < BLOCKS && !has_block(store, order[gone]))
            gone++;
        for (int i = gone; i < BLOCKS; i++)
            ck_assert(has_block(store, order[i]));
        pthread_mutex_unlock(&log_of(store)->cleaner.working);
        ck_assert(gone == 0 || at > 256 * KIB); /* not before room runs short */
    }
    ck_assert_int_gt(stages, 3);
    ck_assert_uint_eq(counter(store, "evicted"), BLOCKS);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_cache_goes_on_for_ever_and_other_objects_stay)
{
    if (!use_medium(_i % MEDIA))
        return;
    concordia_store *store = open_with_blocks();
    OK(put(store, "kept", 0, "text", 4));
    OK(concordia_set_cache(store, block_name(0), false));
    OK(commit_and_wait(store, 0, NULL));
    int count = _i < MEDIA ? 400 : 6000; /* too many bytes, or too many objects */
    for (int number = BLOCKS; number < count; number++)
        while (add_block(store, number, _i < MEDIA ? BLOCK : 0))
            clock_sleep(NS_PER_MS);
    ck_assert(!has_block(store, 1) && has_block(store, count - 10));
    expect_object(store, "kept", "text", 4);
    fill_random(bytes, BLOCK, &(uint64_t){0});
    expect_object(store, block_name(0), bytes, BLOCK);

    FAILS(concordia_set_cache(store, block_name(1), false), CONCORDIA_NOT_FOUND, "block 1");
    OK(commit_and_wait(store, 0, NULL));
    OK(concordia_close(store));
}
END_TEST

START_TEST(an_object_that_is_being_taken_back_is_not_evicted)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_with_blocks();
    OK(concordia_set_cache(store, block_name(0), false));
    cleaner_hear_refusal(log_of(store), 1600 * KIB);
    finish_cleaning(store);
    ck_assert(has_block(store, 0) && !has_block(store, 1));

    /* If that epoch fails, it is a cache object again. */
    FAILS(put(store, "large", 0, bytes, sizeof bytes), CONCORDIA_FULL, "");
    for (int number = BLOCKS; has_block(store, 0); number++)
        add_block(store, number, BLOCK);
    OK(concordia_close(store));
}
END_TEST

START_TEST(an_epoch_evicts_what_it_needs_unless_it_could_never_fit)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_with_blocks();
    FAILS(put(store, "large", 0, bytes, 2 * MIB), CONCORDIA_FULL, "");
    finish_cleaning(store);
    ck_assert_uint_eq(counter(store, "evicted"), 0);
    put_patiently(store, "large", 0, bytes, 1500 * KIB);
    ck_assert(!has_block(store, 0));
    OK(concordia_close(store));
}
END_TEST

/* If it had gone meanwhile, the change would make an object with a hole where its bytes were. */
START_TEST(a_cache_object_cannot_be_changed)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_with_blocks();
    concordia_address base = (uintptr_t)bytes;
    const char *name = block_name(3);
    FAILS(concordia_write(store, name, CONCORDIA_APPEND, "x", 1), CONCORDIA_INVALID,
          "cache object");
    FAILS(concordia_truncate(store, name, 1), CONCORDIA_INVALID, "cache object");
    FAILS(try_region(store, name, flat_view(CONCORDIA_MEMORY_HOST, &base, BLOCK, 1),
                     CONCORDIA_TRACK_HASHED, 0, NULL),
          CONCORDIA_INVALID, "cache object");
    FAILS(concordia_set_cache(store, "none", true), CONCORDIA_NOT_FOUND, "none");

    OK(concordia_set_cache(store, name, false));
    OK(concordia_truncate(store, name, 0));
    OK(put(store, name, CONCORDIA_APPEND, "mine", 4));
    expect_object(store, name, "mine", 4);
    OK(concordia_close(store));
}
END_TEST

START_TEST(the_number_of_objects_is_limited_by_the_size)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *store = open_writer(MIB);
    for (int number = 0; number < 2048; number++) {
        OK(concordia_truncate(store, block_name(number), 0));
        if (number % 500 == 0 || number == 2047)
            OK(commit_and_wait(store, 0, NULL));
    }
    FAILS(put(store, "one more", 0, "", 0), CONCORDIA_FULL, "at most 2048 objects");
    OK(put(store, block_name(0), 0, "x", 1));
    OK(concordia_drop(store, block_name(0)));
    OK(commit_and_wait(store, 0, NULL));
    OK(put(store, "one more", 0, "", 0));
    OK(concordia_close(store));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cache");
    TCase *tests = test_case(suite, "cache");
    tcase_add_loop_test(tests, the_least_recently_used_go_first_even_after_a_restart, 0, 2 * MEDIA);
    tcase_add_loop_test(tests, a_cache_goes_on_for_ever_and_other_objects_stay, 0, MEDIA + 1);
    tcase_add_test(tests, an_object_that_is_being_taken_back_is_not_evicted);
    tcase_add_test(tests, an_epoch_evicts_what_it_needs_unless_it_could_never_fit);
    tcase_add_test(tests, a_cache_object_cannot_be_changed);
    tcase_add_test(tests, the_number_of_objects_is_limited_by_the_size);
    return suite;
}
