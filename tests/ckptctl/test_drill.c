/* ckptctl drill: that it passes what resumes, and above all that it fails what does not. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/drills.h"

static void assert_at_most_one_step_lost(json_t *report)
{
    json_t *faults = field(report, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        ck_assert_int_le(count_field(json_array_get(faults, i), "steps_lost"), 1);
}

START_TEST(the_example_engine_survives_every_kind_of_fault)
{
    unsetenv("LD_LIBRARY_PATH");
    static const char *const media[] = {"memory", "pmem", "disk"};
    if (_i == 1)
        setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", 1);
    const char *folder = _i == 2 ? scratch_disk_path("a folder") : scratch_path("a folder");
    if (!folder)
        return;
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    setenv("CONCORDIA_EXECUTOR", "resident", 1); /* `auto` may leave none to hang */
    json_t *report =
        passing(ckptctl("drill", "--softgpu", "--kills", "8", "--folder", folder, "--json"));
    ck_assert_int_eq(rmdir(folder), 0);
    ck_assert_str_eq(text_field(report, "medium"), media[_i]);
    const char *const *kinds = WORDS("kill", "kill-commit", "kill-restore", "device-error", "hang");
    for (; *kinds; kinds++)
        ck_assert_msg(faults_with(report, "kind", *kinds) > 0, "no %s was delivered", *kinds);
    assert_at_most_one_step_lost(report);
    ck_assert_str_eq(text_field(report, "device.kind"), "softgpu");
    ck_assert_int_gt(count_field(report, "totals.resident_commits"), 0);
    ck_assert_int_gt(count_field(report, "totals.watchdog_trips"), 0);
}
END_TEST

START_TEST(softgpu_is_never_taken_for_a_gpu)
{
    json_t *report = passing(ckptctl("drill", "--kills", "1", "--fault", "kill-commit", "--json"));
    ck_assert_str_eq(text_field(report, "device.kind"), "softgpu");
}
END_TEST

START_TEST(more_faults_than_steps_take_more_rounds)
{
    json_t *report = passing(ckptctl("drill", "--kills=60", "--fault=kill", "--json", SUBJECT));
    ck_assert_int_eq(count_field(report, "faults_delivered"), 60);
    ck_assert_int_eq(faults_with(report, "kind", "kill"), 60);
    ck_assert_int_ge(count_field(report, "rounds"), 6);
    ck_assert_int_gt(faults_with(report, "phase", "start-up"), 0);
    ck_assert_int_gt(faults_with(report, "phase", "step"), 0);
    ck_assert(json_is_null(field(report, "device")));
    assert_at_most_one_step_lost(report);
}
END_TEST

START_TEST(a_kill_in_a_commit_costs_exactly_that_step)
{
    json_t *report =
        passing(ckptctl("drill", "--kills=4", "--fault=kill-commit", "--json", SUBJECT));
    for (size_t i = 0; i < 4; i++) {
        json_t *fault = json_array_get(field(report, "faults"), i);
        ck_assert_int_eq(count_field(fault, "steps_lost"), 1);
        ck_assert_int_eq(count_field(fault, "resumed_epoch"), count_field(fault, "step") - 1);
        ck_assert(json_real_value(field(fault, "next_step_seconds")) >= 0.004); /* a step's sleep */
    }
    ck_assert_int_eq(count_field(report, "totals.sealed"),
                     40 * (1 + count_field(report, "rounds")));
}
END_TEST

static json_t *steps_struck(const char *seed)
{
    json_t *report = passing(
        ckptctl("drill", "--kills=4", "--fault=kill-commit", "--seed", seed, "--json", SUBJECT));
    json_t *steps = json_array();
    for (size_t i = 0; i < 4; i++)
        json_array_append(steps, field(json_array_get(field(report, "faults"), i), "step"));
    return steps;
}

START_TEST(the_seed_decides_where_faults_land)
{
    json_t *first = steps_struck("5"), *again = steps_struck("5"), *other = steps_struck("6");
    ck_assert(json_equal(first, again));
    ck_assert(!json_equal(first, other));
    json_decref(first);
    json_decref(again);
    json_decref(other);
}
END_TEST

/* The subject restores one piece, so a fault aimed at a second one misses. */
START_TEST(only_faults_that_fired_are_counted)
{
    json_t *report =
        passing(ckptctl("drill", "--kills=6", "--fault=kill-restore", "--json", SUBJECT));
    ck_assert_int_eq(faults_with(report, "kind", "kill-restore"), 6);
    ck_assert_int_eq(faults_with(report, "phase", "restore"), 6);
    ck_assert_int_eq(faults_with(report, "kind", "kill"), 0);
    ck_assert_int_gt(count_field(report, "faults_missed"), 0);
}
END_TEST

START_TEST(a_program_behind_a_shell_is_drilled_too)
{
    setenv("CONCORDIA_FAULT", "kill-commit@1", 1); /* a leftover of the user's must not apply */
    json_t *report = passing(
        ckptctl("drill", "--kills=6", "--json", "sh", "-c", "\"$0\" && echo done", SUBJECT));
    ck_assert_int_gt(faults_with(report, "kind", "kill-commit"), 0);
    ck_assert_int_eq(faults_with(report, "kind", "hang"), 0);
}
END_TEST

static const struct {
    const char *flaw, *cause, *message;
} flaws[] = {
    {"wrong-state", "output-differs", "in line 2"},
    {"replaces-store", "started-over", "it replaced its store"},
    {"never-restores", "started-over", "it restored nothing"},
    {"ignores-state", "started-over", "started over instead of resuming"},
    {"renumbers", "started-over", "as many steps as a whole run"},
    {"recomputes", "unprotected", "without committing"},
    {"gives-up", "unprotected", "without committing"},
    {"commits-twice", "undeliverable", "fewer than 3 epochs"},
    {"loses-epochs", "epoch-lost", "found only epoch 0"},
    {"never-commits", "never-committed", "sealed no epoch"},
    {"silent", "no-output", "nothing to compare"},
    {"crashes", "program-failed", "exited with status 7, which no injected fault explains"},
};

START_TEST(a_flawed_program_fails)
{
    failing(ckptctl("drill", "--kills=1", "--fault=kill-commit", "--json", SUBJECT, flaws[_i].flaw),
            flaws[_i].cause, flaws[_i].message);
}
END_TEST

START_TEST(what_cannot_be_drilled_fails)
{
    failing(ckptctl("drill", "--json", "echo", "hello"), "never-committed", "left no store");
    failing(ckptctl("drill", "--json", "--fault=kill-commit", "--", "sh", "-c", "\"$0\" | cat",
                    SUBJECT),
            "unprotected", "a wrapper hid its death");
    failing(ckptctl("drill", "--json", "false"), "program-failed", "with no fault injected");
    failing(ckptctl("drill", "--json", "no-such-command"), "error", "cannot find the command");
    failing(ckptctl("drill", "--json", "--stall-timeout=0.2", "sleep", "200"), "hung", "200 ms");
    failing(ckptctl("drill", "--json", "--fault=hang", SUBJECT), "undeliverable", "resident");
    failing(ckptctl("drill", "--json", "--fault=device-error", SUBJECT), "undeliverable", "device");
    failing(
        ckptctl("drill", "--json", "--fault=kill-commit", "env", "-u", "CONCORDIA_FAULT", SUBJECT),
        "undeliverable", "the program finished first");
}
END_TEST

START_TEST(a_difference_is_shown)
{
    const struct result *result = ckptctl("drill", "--kills=2", SUBJECT, "wrong-state");
    assert_code(result, 1);
    assert_contains(result->out, "FAIL: the output differs");
    assert_contains(result->out, "undisturbed: \"40 steps\\nsum ");
    assert_contains(result->out, "drilled:     \"40 steps\\nsum ");
}
END_TEST

START_TEST(junit_has_each_fault_and_quotes_the_programs_errors_as_text)
{
    const char *path = scratch_path("junit.xml");
    assert_code(ckptctl("drill", "--kills=2", "--junit", path, SUBJECT), 0);
    const char *xml = file_text(scratch_path("junit.xml"));
    assert_contains(xml, "tests=\"3\" failures=\"0\" errors=\"0\" skipped=\"0\"");
    assert_contains(xml, "name=\"fault 2: kill");

    assert_code(ckptctl("drill", "--kills=1", "--fault=kill-commit", "--junit",
                        scratch_path("junit.xml"), SUBJECT, "crashes"),
                1);
    xml = file_text(scratch_path("junit.xml"));
    assert_contains(xml, "tests=\"2\" failures=\"1\" errors=\"0\" skipped=\"1\"");
    assert_contains(xml, "<failure type=\"program-failed\"");
    assert_contains(xml, "cannot go on &#60;\\x1b[2J&#38;\\xff");

    const struct result *result = ckptctl("drill", "--junit", "/nowhere/junit.xml", SUBJECT);
    assert_code(result, 1);
    assert_contains(result->err, "cannot write /nowhere/junit.xml");
    ck_assert_str_eq(result->out, "");
}
END_TEST

/* Notes the store's folder in $0 and its own id in $0.id, runs the subject, then does $2. */
#define NOTING_SUBJECT(then)                                                                \
    "sh", "-c",                                                                             \
        "echo $$ >\"$0.id\"; \"$1\" && printf %s. \"${CONCORDIA_STORE%/*}\" >\"$0\" && $2", \
        scratch_path("note"), SUBJECT, then

static void assert_nothing_is_left(void)
{
    char folder[256];
    ck_assert_int_eq(sscanf(file_text(scratch_path("note")), "%255[^.]", folder), 1);
    assert_contains(folder, "/concordia-drill-");
    ck_assert_int_ne(access(folder, F_OK), 0);
    ck_assert(!is_running(scratch_path("note.id")));
}

START_TEST(its_store_is_private_and_always_removed)
{
    setenv("CONCORDIA_STORE", scratch_path("the user's"), 1);
    assert_code(ckptctl("drill", "--kills=1", "--fault=kill-commit", NOTING_SUBJECT("true")), 0);
    assert_nothing_is_left();
    assert_code(ckptctl("drill", NOTING_SUBJECT("false")), 1);
    assert_nothing_is_left();
    ck_assert_int_ne(access(scratch_path("the user's"), F_OK), 0);
}
END_TEST

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

START_TEST(an_interruption_leaves_nothing_behind)
{
    pid_t id = command_start(WORDS(CKPTCTL, "drill", NOTING_SUBJECT("sleep 200")));
    await_text(scratch_path("note"), ".");
    kill(id, interruptions[_i]);
    const struct result *result = command_finish(id);
    ck_assert_int_eq(result->signal, interruptions[_i]);
    assert_contains(result->out, "interrupted");
    assert_nothing_is_left();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("drill");
    TCase *tests = test_case(suite, "engine");
    tcase_add_loop_test(tests, the_example_engine_survives_every_kind_of_fault, 0, 3);
    tcase_add_test(tests, softgpu_is_never_taken_for_a_gpu);
    tests = test_case(suite, "passes");
    tcase_add_test(tests, more_faults_than_steps_take_more_rounds);
    tcase_add_test(tests, a_kill_in_a_commit_costs_exactly_that_step);
    tcase_add_test(tests, the_seed_decides_where_faults_land);
    tcase_add_test(tests, only_faults_that_fired_are_counted);
    tcase_add_test(tests, a_program_behind_a_shell_is_drilled_too);
    tests = test_case(suite, "fails");
    tcase_add_loop_test(tests, a_flawed_program_fails, 0, COUNT_OF(flaws));
    tcase_add_test(tests, what_cannot_be_drilled_fails);
    tcase_add_test(tests, a_difference_is_shown);
    tcase_add_test(tests, junit_has_each_fault_and_quotes_the_programs_errors_as_text);
    tests = test_case(suite, "cleaning");
    tcase_add_test(tests, its_store_is_private_and_always_removed);
    tcase_add_loop_test(tests, an_interruption_leaves_nothing_behind, 0, COUNT_OF(interruptions));
    return suite;
}
