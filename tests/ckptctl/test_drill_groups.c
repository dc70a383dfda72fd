/* ckptctl drill --ranks. */
#include <string.h>

#include "base/util.h"
#include "tests/ckptctl/drills.h"

START_TEST(every_rank_is_struck_and_all_go_back_to_the_cut)
{
    json_t *report =
        passing(ckptctl("drill", "--ranks=3", "--kills=60", "--fault=kill", "--json", SUBJECT));
    ck_assert_int_eq(count_field(report, "ranks"), 3);
    ck_assert_int_eq(faults_with(report, "kind", "kill"), 60);
    ck_assert_int_gt(faults_with(report, "phase", "start-up"), 0);
    ck_assert_int_gt(faults_with(report, "phase", "agreement"), 0);
    ck_assert_int_gt(faults_with(report, "phase", "step"), 0);
    unsigned struck = 0;
    for (size_t i = 0; i < 60; i++)
        struck |= 1u << count_field(json_array_get(field(report, "faults"), i), "rank");
    ck_assert_uint_eq(struck, 7);
    ck_assert_int_gt(sum_over_faults(report, "rolled_back"), 0);
    ck_assert_int_eq(sum_over_faults(report, "rolled_back"),
                     count_field(report, "totals.rolled_back"));
}
END_TEST

START_TEST(an_injected_fault_reaches_one_rank)
{
    json_t *report = passing(ckptctl("drill", "--ranks=2", "--kills=8", "--fault=kill-commit",
                                     "--fault=kill-restore", "--json", SUBJECT));
    ck_assert_int_gt(faults_with(report, "kind", "kill-commit"), 0);
    ck_assert_int_gt(faults_with(report, "kind", "kill-restore"), 0);
}
END_TEST

START_TEST(ranks_get_the_variables_of_a_launcher)
{
    setenv("RANK", "7", 1);
    setenv("MASTER_PORT", "none", 1);
    const char *script = "echo \"$RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR "
                         "$MASTER_PORT\" >\"$0.$RANK\"; exec \"$1\"";
    passing(ckptctl("drill", "--ranks=2", "--kills=1", "--fault=kill-commit", "--json", "--", "sh",
                    "-c", script, scratch_path("seen"), SUBJECT));
    const char *text = file_text(scratch_path("seen.0"));
    assert_contains(text, "0 0 2 2 127.0.0.1 ");
    long port = strtol(strrchr(text, ' '), NULL, 10);
    ck_assert_int_ge(port, 1024);
    text = file_text(scratch_path("seen.1"));
    assert_contains(text, "1 1 2 2 127.0.0.1 ");
    ck_assert_int_eq(strtol(strrchr(text, ' '), NULL, 10), port);
}
END_TEST

START_TEST(the_reports_name_the_rank_and_what_was_rolled_back)
{
    const struct result *result = ckptctl("drill", "--ranks=2", "--kills=2", "--fault=kill-commit",
                                          "--junit", scratch_path("junit.xml"), SUBJECT);
    assert_code(result, 0);
    assert_contains(result->out, "Drilling subject as 2 ranks");
    assert_contains(result->out, "fault         rank  struck");
    assert_contains(result->out, "steps lost  rolled back");
    assert_contains(file_text(scratch_path("junit.xml")), "<system-out>struck rank ");
    assert_contains(file_text(scratch_path("junit.xml")), " rolled back</system-out>");
}
END_TEST

static const struct {
    const char *flaw, *rank, *cause, *message;
} flaws[] = {
    {"ungrouped", NULL, "ranks-differ", "rank 1: it resumed from step"},
    {"loses-epochs", NULL, "epoch-lost", "was sealed by every rank"},
    {"wrong-state", "1", "output-differs", "rank 1: the output differs"},
    {"never-restores", "1", "started-over", "rank 1: the program started over"},
    {"gives-up", "1", "unprotected", "rank 1: the command exited with 0"},
    {"damages-store", "1", "store-damaged", "rank 1: "},
    {"never-commits", "1", "never-committed", "rank 1: the program never committed"},
    {"crashes", "1", "program-failed", "rank 1: the program exited with status 7"},
    {"silent", NULL, "no-output", "nothing to compare"},
};

START_TEST(a_flawed_rank_fails_and_is_named)
{
    json_t *report = failing(ckptctl("drill", "--ranks=2", "--kills=3", "--fault=kill-commit",
                                     "--json", SUBJECT, flaws[_i].flaw, flaws[_i].rank),
                             flaws[_i].cause, flaws[_i].message);
    if (flaws[_i].rank)
        ck_assert_int_eq(count_field(report, "failure.rank"), 1);
}
END_TEST

START_TEST(a_silent_rank_is_no_flaw)
{
    passing(ckptctl("drill", "--ranks=2", "--kills=1", "--fault=kill-commit", "--json", SUBJECT,
                    "silent", "0"));
}
END_TEST

START_TEST(what_is_no_group_is_refused)
{
    failing(ckptctl("drill", "--ranks=2", "--json", "echo", "hello"), "never-committed",
            "rank 0: the program left no store for this rank");
    json_t *report = failing(ckptctl("drill", "--ranks=2", "--json", "--", "sh", "-c",
                                     "[ $RANK = 0 ] && exec sleep 200; echo no GPU >&2; exit 3"),
                             "program-failed", "rank 1: the program exited with status 3");
    assert_contains(text_field(report, "failure.detail"), "no GPU");
    for (const char *const *count = WORDS("0", "1", "65", "two"); *count; count++) {
        const struct result *result = ckptctl("drill", "--ranks", *count, SUBJECT);
        assert_code(result, 2);
        assert_contains(result->err, "a number from 2 to 64");
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("drill_groups");
    TCase *tests = test_case(suite, "passes");
    tcase_add_test(tests, every_rank_is_struck_and_all_go_back_to_the_cut);
    tcase_add_test(tests, an_injected_fault_reaches_one_rank);
    tcase_add_test(tests, ranks_get_the_variables_of_a_launcher);
    tcase_add_test(tests, the_reports_name_the_rank_and_what_was_rolled_back);
    tcase_add_test(tests, a_silent_rank_is_no_flaw);
    tests = test_case(suite, "fails");
    tcase_add_loop_test(tests, a_flawed_rank_fails_and_is_named, 0, COUNT_OF(flaws));
    tcase_add_test(tests, what_is_no_group_is_refused);
    return suite;
}
