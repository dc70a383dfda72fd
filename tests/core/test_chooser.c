/* How `auto` chooses an executor, against a clock of our own. */
#include "pkernel/chooser.h"
#include "tests/core/fixture.h"

struct workload {
    uint64_t step_ns[2]; /* inline, resident */
    uint64_t growth_ns;  /* of every step over the last */
    uint64_t switch_ns;  /* more for the step in which the executor comes or goes */
    unsigned hiccup_every;
};

static struct chooser chooser;
static uint64_t now, steps;

/* Returns how many of the commits were resident. */
static unsigned run(struct workload workload, unsigned commits)
{
    unsigned resident = 0;
    for (unsigned i = 0; i < commits; i++, steps++) {
        bool before = chooser.resident;
        chooser_note_commit(&chooser, now);
        resident += chooser.resident;
        now += workload.step_ns[chooser.resident] + steps * workload.growth_ns;
        now += before != chooser.resident ? workload.switch_ns : 0;
        now += workload.hiccup_every && steps % workload.hiccup_every == 0 ? 1000000000 : 0;
    }
    return resident;
}

static struct workload favouring(bool resident)
{
    struct workload workload = {.step_ns = {10100000, 10100000}};
    workload.step_ns[resident] = 10000000;
    return workload;
}

static unsigned commits_of(bool resident, struct workload workload, unsigned commits)
{
    unsigned count = run(workload, commits);
    return resident ? count : commits - count;
}

START_TEST(a_lead_of_one_in_a_hundred_wins_despite_drift_hiccups_and_the_cost_of_switching)
{
    struct workload workload = favouring(_i);
    workload.growth_ns = 10000;
    workload.switch_ns = 50000000;
    workload.hiccup_every = 13;
    chooser_start(&chooser);
    run(workload, 60);
    ck_assert_uint_eq(commits_of(!_i, workload, 200), 0);
}
END_TEST

START_TEST(the_loser_is_tried_again_but_ever_more_seldom)
{
    chooser_start(&chooser);
    ck_assert_uint_eq(commits_of(!_i, favouring(_i), 200), 16);
    run(favouring(_i), 10000);
    unsigned tried = commits_of(!_i, favouring(_i), 100000);
    ck_assert_uint_gt(tried, 0);
    ck_assert_uint_le(tried, 120);
}
END_TEST

START_TEST(a_much_slower_executor_gets_only_two_turns)
{
    struct workload workload = favouring(_i);
    workload.step_ns[!_i] = 12000000;
    chooser_start(&chooser);
    ck_assert_uint_eq(commits_of(!_i, workload, 200), 8);
}
END_TEST

START_TEST(a_change_of_workload_changes_the_choice)
{
    chooser_start(&chooser);
    run(favouring(_i), 50000);
    run(favouring(!_i), 17000);
    ck_assert_uint_gt(commits_of(!_i, favouring(!_i), 10000), 9900);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("chooser");
    TCase *tests = test_case(suite, "chooser");
    tcase_add_loop_test(
        tests, a_lead_of_one_in_a_hundred_wins_despite_drift_hiccups_and_the_cost_of_switching, 0,
        2);
    tcase_add_loop_test(tests, the_loser_is_tried_again_but_ever_more_seldom, 0, 2);
    tcase_add_loop_test(tests, a_much_slower_executor_gets_only_two_turns, 0, 2);
    tcase_add_loop_test(tests, a_change_of_workload_changes_the_choice, 0, 2);
    return suite;
}
