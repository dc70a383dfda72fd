/* Objects and host regions through the public API: what is sealed, and what a full store does. */
#include <unistd.h>

#include "tests/core/fixture.h"

#define OBJECTS 4
#define OBJECT_MAX 300000

static const char *const names[OBJECTS] = {"a", "conversation/\xd0\xb6 1", "tab\there", "%s%n"};

static struct model {
    bool exists;
    size_t size;
    unsigned char bytes[OBJECT_MAX];
} models[OBJECTS];

static void change_at_random(concordia_store *store, uint64_t *seed)
{
    size_t which = test_random(seed) % OBJECTS, kind = test_random(seed) % 200;
    struct model *model = &models[which];
    size_t length = test_random(seed) % (kind % 50 == 0 ? 140000 : 200);
    size_t offset = test_random(seed) % (OBJECT_MAX - length);
    model->exists = kind != 1;
    if (kind == 1 || kind == 2) {
        model->size = kind == 1 ? 0 : offset;
        memset(model->bytes + model->size, 0, OBJECT_MAX - model->size);
        OK(kind == 1 ? concordia_drop(store, names[which])
                     : concordia_truncate(store, names[which], offset));
        return;
    }
    bool appends = kind % 5 == 0 && model->size + length <= OBJECT_MAX;
    if (appends)
        offset = model->size;
    fill_random(model->bytes + offset, length, seed);
    OK(concordia_write(store, names[which], appends ? CONCORDIA_APPEND : offset,
                       model->bytes + offset, length));
    model->size = length ? max_u64(model->size, offset + length) : model->size;
}

static void expect_models(concordia_store *store)
{
    for (size_t i = 0; i < OBJECTS; i++)
        if (models[i].exists)
            expect_object(store, names[i], models[i].bytes, models[i].size);
        else
            FAILS(concordia_size(store, names[i], &(uint64_t){0}), CONCORDIA_NOT_FOUND, names[i]);
}

START_TEST(random_changes_match_a_model)
{
    uint64_t seed = _i;
    concordia_store *store = open_store("store", 48 * MIB);
    for (uint64_t step = 1; step <= 600; step++) {
        for (uint64_t changes = test_random(&seed) % 30; changes > 0; changes--)
            change_at_random(store, &seed);
        OK(concordia_commit(store, step, NULL, 0, NULL));
        if (step % 40 == 0)
            expect_models(store);
        if (step % 150 == 0) {
            OK(concordia_write(store, names[0], 0, "never committed", 15));
            OK(concordia_close(store));
            store = open_store("store", 0);
            ck_assert_uint_eq(sealed(store).epoch, step);
            expect_models(store);
        }
    }
    OK(concordia_close(store));
}
END_TEST

static int note_name(void *text, const char *name, uint64_t size)
{
    sprintf((char *)text + strlen(text), "%s:%d ", name, (int)size);
    return strcmp(name, "c") == 0;
}

START_TEST(listing_is_sorted_and_can_stop)
{
    concordia_store *store = open_store("store", MIB);
    OK(concordia_write(store, "d", 0, "x", 1));
    OK(concordia_write(store, "c", 4, "x", 1));
    OK(concordia_write(store, "a", 0, NULL, 0));
    OK(concordia_truncate(store, "b", 9));
    OK(concordia_commit(store, 1, NULL, 0, NULL));
    char text[64] = "";
    OK(concordia_list(store, note_name, text));
    ck_assert_str_eq(text, "a:0 b:9 c:5 ");
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_full_store_refuses_whole_epochs_and_loses_nothing)
{
    static unsigned char bytes[2 * MIB];
    fill_random(bytes, sizeof bytes, &(uint64_t){1});
    concordia_store *store = open_store("store", MIB);
    OK(concordia_write(store, "kept", 0, bytes, 500000));
    OK(commit_and_wait(store, 1, NULL));

    OK(concordia_write(store, "half", 0, "of an epoch", 11));
    FAILS(concordia_write(store, "kept", CONCORDIA_APPEND, bytes, MIB), CONCORDIA_FULL,
          "needs 1.0 MiB");
    FAILS(concordia_commit(store, 2, NULL, 0, NULL), CONCORDIA_VOID, "the store is full");
    FAILS(concordia_drop(store, "kept"), CONCORDIA_VOID, "not acknowledged");
    ck_assert_uint_eq(counter(store, "refused_full"), 1);

    struct concordia_point point;
    OK(concordia_acknowledge(store, &point));
    ck_assert(point.epoch == 1 && point.step == 1);
    OK(concordia_write(store, "kept", CONCORDIA_APPEND, bytes + 500000, 100));
    OK(commit_and_wait(store, 2, NULL));
    OK(concordia_close(store));

    store = open_store("store", 0);
    ck_assert_uint_eq(sealed(store).epoch, 2);
    expect_object(store, "kept", bytes, 500100);
    FAILS(concordia_size(store, "half", &(uint64_t){0}), CONCORDIA_NOT_FOUND, "half");
    OK(concordia_close(store));
}
END_TEST

/* The records fill the store here, so the sealer finds out, after the commit has returned. */
START_TEST(a_full_journal_voids_the_epoch)
{
    concordia_store *store = open_store("store", MIB);
    OK(concordia_write(store, "kept", 0, "text", 4));
    OK(commit_and_wait(store, 1, NULL));
    char name[CONCORDIA_NAME_MAX + 1] = "";
    memset(name, 'n', CONCORDIA_NAME_MAX);
    for (int i = 0; i < 4000; i++)
        OK(concordia_write(store, name + i % 2, 0, "x", 1));
    concordia_ticket lost;
    OK(concordia_commit(store, 2, NULL, 0, &lost));
    FAILS(concordia_wait(store, lost, CONCORDIA_FOREVER), CONCORDIA_VOID,
          "no room for more records");
    OK(concordia_acknowledge(store, NULL));

    static unsigned char bytes[600000];
    OK(concordia_write(store, "large", 0, bytes, sizeof bytes));
    OK(commit_and_wait(store, 2, NULL));
    FAILS(concordia_wait(store, lost, 0), CONCORDIA_VOID, "void");
    OK(concordia_wait(store, 1, 0));
    OK(concordia_close(store));
}
END_TEST

START_TEST(what_a_region_changed_in_a_refused_epoch_stays_pending)
{
    static unsigned char memory[8 * 512];
    concordia_address base = (uintptr_t)memory;
    concordia_store *store = open_store("store", MIB);
    concordia_region *region =
        open_region(store, "r", flat_view(CONCORDIA_MEMORY_HOST, &base, 512, 8), _i, 0);
    OK(concordia_restore(store, NULL, NULL));
    if (_i == CONCORDIA_TRACK_DECLARED)
        OK(concordia_mark(region, 0, 8));
    OK(commit_and_wait(store, 1, NULL));

    memory[1000] = 1;
    if (_i == CONCORDIA_TRACK_DECLARED)
        OK(concordia_mark(region, 1, 1));
    char name[CONCORDIA_NAME_MAX + 1] = "";
    memset(name, 'n', CONCORDIA_NAME_MAX);
    for (int i = 0; i < 4000; i++)
        OK(concordia_write(store, name + i % 2, 0, "x", 1));
    FAILS(commit_and_wait(store, 2, NULL), CONCORDIA_VOID, "full");
    OK(concordia_acknowledge(store, NULL));
    OK(commit_and_wait(store, 2, NULL));
    expect_object(store, "r", memory, sizeof memory);
    ck_assert_uint_eq(counter(store, "payload_bytes"), sizeof memory + 512);
    OK(concordia_close(store));
}
END_TEST

START_TEST(closing_reports_a_failure_that_nobody_acknowledged)
{
    static unsigned char bytes[2 * MIB];
    concordia_store *store = open_store("store", MIB);
    FAILS(concordia_write(store, "a", 0, bytes, sizeof bytes), CONCORDIA_FULL, "full");
    FAILS(concordia_close(store), CONCORDIA_VOID, "full");

    int child = fork();
    if (child == 0) {
        setenv("CONCORDIA_STRICT", "1", 1);
        concordia_write(open_store("store", 0), "a", 0, bytes, sizeof bytes);
        _exit(0);
    }
    ck_assert_int_eq(reap(child), 1);
}
END_TEST

START_TEST(failed_epochs_take_no_room)
{
    static unsigned char bytes[2 * MIB];
    fill_random(bytes, sizeof bytes, &(uint64_t){2});
    concordia_store *store = open_store("store", MIB);
    for (uint64_t step = 1; step <= 20; step++) {
        OK(concordia_write(store, "lost", 0, bytes, 300000));
        FAILS(concordia_write(store, "lost", 0, bytes, sizeof bytes), CONCORDIA_FULL, "full");
        OK(concordia_acknowledge(store, NULL));
        OK(concordia_write(store, "kept", CONCORDIA_APPEND, bytes + (step - 1) * 9999, 9999));
        OK(commit_and_wait(store, step, NULL));
    }
    expect_object(store, "kept", bytes, 20 * 9999);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_region_closed_with_unsealed_changes_fails_the_next_epoch)
{
    static unsigned char memory[512], too_much[2 * MIB];
    concordia_address base = (uintptr_t)memory;
    struct concordia_view view = flat_view(CONCORDIA_MEMORY_HOST, &base, sizeof memory, 1);
    concordia_store *store = open_store("store", MIB);
    concordia_region *clean = open_region(store, "clean", view, _i, 0);
    concordia_region *behind = open_region(store, "behind", view, _i, 0);
    OK(concordia_restore(store, NULL, NULL));
    OK(commit_and_wait(store, 1, NULL));
    OK(concordia_region_close(clean));

    memory[0] = 1;
    if (_i == CONCORDIA_TRACK_DECLARED)
        OK(concordia_mark(behind, 0, 1));
    FAILS(concordia_write(store, "a", 0, too_much, sizeof too_much), CONCORDIA_FULL, "full");
    OK(concordia_acknowledge(store, NULL));
    FAILS(concordia_region_close(behind), CONCORDIA_VOID, "\"behind\" was closed");
    FAILS(commit_and_wait(store, 2, NULL), CONCORDIA_VOID, "not acknowledged");
    OK(concordia_acknowledge(store, NULL));
    OK(concordia_close(store));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("objects");
    TCase *tests = test_case(suite, "objects");
    tcase_add_loop_test(tests, random_changes_match_a_model, 1, 5);
    tcase_add_test(tests, listing_is_sorted_and_can_stop);
    tcase_add_test(tests, failed_epochs_take_no_room);
    tcase_add_loop_test(tests, a_region_closed_with_unsealed_changes_fails_the_next_epoch,
                        CONCORDIA_TRACK_DECLARED, CONCORDIA_TRACK_SHADOW + 1);
    tcase_add_test(tests, a_full_store_refuses_whole_epochs_and_loses_nothing);
    tcase_add_test(tests, a_full_journal_voids_the_epoch);
    tcase_add_loop_test(tests, what_a_region_changed_in_a_refused_epoch_stays_pending,
                        CONCORDIA_TRACK_DECLARED, CONCORDIA_TRACK_SHADOW + 1);
    tcase_add_test(tests, closing_reports_a_failure_that_nobody_acknowledged);
    return suite;
}
