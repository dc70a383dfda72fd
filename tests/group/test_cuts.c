/* Which step a group comes back to, and what each rank keeps meanwhile. */
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "store/store.h"
#include "tests/group/party.h"

static struct party party;
static struct member *const ranks = party.members;

static void begin(enum way way, uint32_t size, uint64_t capacity)
{
    party = (struct party){.way = way, .size = size, .capacity = capacity};
    party_expect_resume(&party, 0, 0);
}

START_TEST(all_ranks_restore_the_newest_step_that_all_sealed)
{
    party = (struct party){.way = _i % WAY_COUNT, .size = 3, .on_disk = _i >= WAY_COUNT};
    if (party.on_disk && !scratch_disk_path("a"))
        return;
    party_expect_resume(&party, 0, 0);
    member_steps(&ranks[0], 1, 9);
    member_steps(&ranks[1], 1, 5);
    member_steps(&ranks[2], 1, 7);
    uint64_t history = counter(ranks[0].store, "history");
    party_expect_resume(&party, 5, 0);
    ck_assert_uint_eq(counter(ranks[0].store, "rolled_back"), 4);
    ck_assert_uint_eq(counter(ranks[1].store, "rolled_back"), 0);
    EACH_MEMBER (member, &party) {
        ck_assert_uint_eq(member->point.history, history);
        ck_assert_uint_eq(counter(member->store, "opened_step"), 5);
        ck_assert_uint_eq(counter(member->store, "rank"), member->rank);
        ck_assert_uint_ne(counter(member->store, "history"), history);
        ck_assert_uint_eq(counter(member->store, "history"), counter(ranks[0].store, "history"));
    }
    party_expect_resume(&party, 5, 0);
    party.salt = 1;
    party_steps(&party, 6, 8);
    party_expect_resume(&party, 8, 1);
    party_close(&party);
}
END_TEST

START_TEST(steps_that_some_rank_lacks_are_passed_over)
{
    begin(_i, 2, 0);
    party_steps(&party, 1, 3);
    for (uint64_t step = 4; step < 40; step++)
        member_steps(&ranks[step % 2], step, step);
    party_expect_resume(&party, 3, 0);
    party_close(&party);
}
END_TEST

static void copy_file(const char *from, const char *to)
{
    char command[1200];
    snprintf(command, sizeof command, "cp -p '%s' '%s'", from, to);
    ck_assert_int_eq(system(command), 0);
}

/* As when one rank's store comes back from a backup. */
START_TEST(the_same_step_of_another_history_is_no_match)
{
    begin(_i, 2, 0);
    party_steps(&party, 1, 4);
    member_steps(&ranks[1], 5, 200);
    copy_file(member_path(&ranks[1]), scratch_path("backup"));
    party_expect_resume(&party, 4, 0);
    party.salt = 1;
    party_steps(&party, 5, 200);
    party_close(&party);

    copy_file(scratch_path("backup"), member_path(&ranks[1]));
    party.gathers = 0;
    party_expect_resume(&party, 4, 0);
    ck_assert_uint_lt(party.gathers, 8);
    party_close(&party);
}
END_TEST

START_TEST(stores_of_two_unrelated_runs_start_cold)
{
    begin(_i, 2, 0);
    party_steps(&party, 1, 6);
    copy_file(member_path(&ranks[1]), scratch_path("backup"));
    ranks[0].flags = CONCORDIA_OPEN_FRESH;
    party_expect_resume(&party, 0, 0);
    ranks[0].flags = 0;
    party.salt = 1;
    party_steps(&party, 1, 6);
    party_close(&party);
    copy_file(scratch_path("backup"), member_path(&ranks[1]));
    party_expect_resume(&party, 0, 0);
    party_close(&party);
}
END_TEST

START_TEST(a_lost_store_makes_all_start_cold_and_they_are_protected_again)
{
    begin(_i, 3, 0);
    party_steps(&party, 1, 6);
    party_close(&party);
    ck_assert_int_eq(unlink(member_path(&ranks[2])), 0);
    party_expect_resume(&party, 0, 0);
    FAILS(concordia_size(ranks[0].store, "state", &(uint64_t){0}), CONCORDIA_NOT_FOUND, "state");
    party.salt = 1;
    party_steps(&party, 1, 2);
    party_expect_resume(&party, 2, 1);
    party_close(&party);
}
END_TEST

START_TEST(a_rank_keeps_what_the_slowest_needs_even_when_full)
{
    begin(_i, 2, MIB);
    party_steps(&party, 1, 2);
    party_find_cut(&party);
    uint64_t step = 3;
    while (member_try_step(&ranks[0], step) == CONCORDIA_OK)
        ck_assert_uint_lt(++step, 100);
    ck_assert_uint_gt(counter(ranks[0].store, "refused_full"), 0);
    party_expect_resume(&party, 2, 0);
    party_steps(&party, 3, 4);
    party_close(&party);
}
END_TEST

START_TEST(the_floor_follows_so_that_a_small_store_lasts)
{
    begin(_i, 2, 2 * MIB);
    for (uint64_t step = 1; step <= 600; step += 4) {
        party_steps(&party, step, step + 3);
        party_find_cut(&party);
        ck_assert_uint_eq(ranks[0].point.step, step + 3);
        ck_assert_uint_eq(ranks[1].point.epoch, step + 3);
    }
    member_steps(&ranks[1], 601, 605);
    party_expect_resume(&party, 600, 0);
    party_close(&party);
}
END_TEST

START_TEST(through_a_folder_it_follows_unasked)
{
    begin(BY_FOLDER, 2, 0);
    member_steps(&ranks[0], 1, 9);
    member_steps(&ranks[1], 1, 6);
    while (counter(ranks[0].store, "cut_step") != 6)
        clock_sleep(NS_PER_MS);
    party_close(&party);
}
END_TEST

START_TEST(a_relative_folder_is_found_again_from_another)
{
    char parent[PATH_MAX];
    ck_assert_int_eq(chdir(folder_of(scratch_path("a"), parent)), 0);
    party = (struct party){.way = BY_FOLDER, .size = 2, .by_last_name = true};
    party_expect_resume(&party, 0, 0);
    ck_assert_int_eq(chdir("/"), 0);
    party_steps(&party, 1, 3);
    party_find_cut(&party);
    ck_assert_uint_eq(ranks[0].point.step, 3);
    party_close(&party);
}
END_TEST

START_TEST(the_cut_does_not_move_to_a_step_that_one_rank_lost)
{
    static char too_much[9 * MIB];
    begin(_i, 2, 0);
    party_steps(&party, 1, 2);
    party_find_cut(&party);
    FAILS(concordia_write(ranks[0].store, "big", 0, too_much, sizeof too_much), CONCORDIA_FULL, "");
    FAILS(member_try_step(&ranks[0], 3), CONCORDIA_VOID, "acknowledged");
    OK(concordia_acknowledge(ranks[0].store, NULL));
    member_steps(&ranks[0], 4, 5);
    member_steps(&ranks[1], 3, 3);
    party_find_cut(&party);
    ck_assert_uint_eq(ranks[0].point.step, 2);
    ck_assert_uint_eq(ranks[1].point.step, 2);

    member_steps(&ranks[1], 4, 4);
    party_find_cut(&party);
    ck_assert_uint_eq(ranks[0].point.epoch, 3);
    ck_assert_uint_eq(ranks[1].point.epoch, 4);
    party_expect_resume(&party, 4, 0);
    party_close(&party);
}
END_TEST

START_TEST(a_rank_that_was_refused_carries_on_once_the_slowest_has_caught_up)
{
    begin(_i, 2, MIB);
    uint64_t step = 1;
    for (int spell = 0; spell < 3; spell++) {
        uint64_t first = step;
        while (member_try_step(&ranks[0], step) == CONCORDIA_OK)
            step++;
        OK(concordia_acknowledge(ranks[0].store, NULL));
        for (uint64_t each = first; each < step; each++) {
            member_steps(&ranks[1], each, each);
            party_find_cut(&party);
            ck_assert_uint_eq(ranks[0].point.step, each);
        }
        ck_assert_uint_gt(step, first + 10);
    }
    party_expect_resume(&party, step - 1, 0);
    party_close(&party);
}
END_TEST

START_TEST(neither_keeping_nor_compacting_lets_the_cut_go)
{
    begin(_i, 2, 0);
    party_steps(&party, 1, 3);
    party_find_cut(&party);
    member_steps(&ranks[0], 4, 30);
    OK(concordia_keep(ranks[0].store, 30));
    FAILS(concordia_compact(ranks[0].store, 0), CONCORDIA_INVALID, "epoch 3 is to be kept");
    OK(concordia_keep(ranks[0].store, 0));
    FAILS(concordia_compact(ranks[0].store, 0), CONCORDIA_INVALID, "epoch 3 is to be kept");
    party_expect_resume(&party, 3, 0);
    party_close(&party);
}
END_TEST

START_TEST(a_step_is_committed_once)
{
    begin(BY_FOLDER, 1, 0);
    member_steps(&ranks[0], 0, 1);
    FAILS(member_try_step(&ranks[0], 1), CONCORDIA_INVALID, "higher than the last");
    party_expect_resume(&party, 1, 0);
    FAILS(member_try_step(&ranks[0], 1), CONCORDIA_INVALID, "higher than the last");
    member_steps(&ranks[0], 2, 2);
    party_close(&party);
}
END_TEST

static void damage_state(const char *path)
{
    struct store *store;
    OK(store_open(&(struct store_request){path, .mode = STORE_MAINTAIN}, &store));
    const struct object *object = catalog_find(&store->catalog, "state");
    store->medium.base[extents_find(&object->extents, 0)->arena_offset] ^= 1;
    store_close(store, true);
}

START_TEST(a_damaged_cut_fails_once_and_then_all_start_cold)
{
    begin(_i, 2, 0);
    party_steps(&party, 1, 3);
    party_close(&party);
    damage_state(member_path(&ranks[1]));
    party_try_open(&party);
    ck_assert_int_eq(ranks[1].status, CONCORDIA_DAMAGED);
    ck_assert_ptr_nonnull(strstr(ranks[1].message, "next start will be cold"));
    party_expect_resume(&party, 0, 0);
    party_steps(&party, 1, 2);
    party_expect_resume(&party, 2, 0);
    party_close(&party);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuts");
    TCase *tests = test_case(suite, "cuts");
    tcase_add_loop_test(tests, all_ranks_restore_the_newest_step_that_all_sealed, 0, 2 * WAY_COUNT);
    tcase_add_loop_test(tests, steps_that_some_rank_lacks_are_passed_over, 0, WAY_COUNT);
    tcase_add_loop_test(tests, the_same_step_of_another_history_is_no_match, 0, WAY_COUNT);
    tcase_add_loop_test(tests, stores_of_two_unrelated_runs_start_cold, 0, WAY_COUNT);
    tcase_add_loop_test(tests, a_lost_store_makes_all_start_cold_and_they_are_protected_again, 0,
                        WAY_COUNT);
    tcase_add_loop_test(tests, a_rank_keeps_what_the_slowest_needs_even_when_full, 0, WAY_COUNT);
    tcase_add_loop_test(tests, the_floor_follows_so_that_a_small_store_lasts, 0, WAY_COUNT);
    tcase_add_test(tests, through_a_folder_it_follows_unasked);
    tcase_add_test(tests, a_relative_folder_is_found_again_from_another);
    tcase_add_loop_test(tests, the_cut_does_not_move_to_a_step_that_one_rank_lost, 0, WAY_COUNT);
    tcase_add_loop_test(tests, neither_keeping_nor_compacting_lets_the_cut_go, 0, WAY_COUNT);
    tcase_add_loop_test(tests, a_rank_that_was_refused_carries_on_once_the_slowest_has_caught_up, 0,
                        WAY_COUNT);
    tcase_add_test(tests, a_step_is_committed_once);
    tcase_add_loop_test(tests, a_damaged_cut_fails_once_and_then_all_start_cold, 0, WAY_COUNT);
    return suite;
}
