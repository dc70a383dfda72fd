/* ckptctl drill --standby. */
#include <signal.h>
#include <string.h>

#include "base/util.h"
#include "tests/ckptctl/drills.h"

#define HEARTBEAT_SECONDS 0.5

static const char *const shapes[] = {"--standby", "--ranks=2"};

START_TEST(a_stopped_writer_is_replaced_once_its_heartbeat_is_missed)
{
    json_t *report = passing(
        ckptctl("drill", "--standby", shapes[_i], "--kills=1", "--fault=stop", "--json", SUBJECT));
    ck_assert_int_eq(count_field(report, "takeovers"), 1);
    ck_assert_int_eq(count_field(report, "totals.took_over"), 1 + _i);
    ck_assert(json_real_value(field(report, "median_takeover_seconds")) >= HEARTBEAT_SECONDS);
}
END_TEST

START_TEST(faults_strike_writers_standbys_and_takeovers)
{
    json_t *report = passing(ckptctl("drill", "--standby", shapes[_i], "--kills=40", "--fault=kill",
                                     "--fault=kill-commit", "--json", SUBJECT));
    for (const char *const *state = WORDS("none", "ready", "replaced", "killed"); *state; state++)
        ck_assert_msg(faults_with(report, "standby", *state) > 0, "no standby was %s", *state);
    ck_assert_int_gt(faults_with(report, "kind", "kill-commit"), 0);
    ck_assert_int_gt(
        faults_with(report, "phase", "takeover") + faults_with(report, "phase", "restore"), 0);

    json_int_t takeovers = 0;
    json_t *faults = field(report, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++) {
        json_t *fault = json_array_get(faults, i);
        bool took_over = json_is_true(field(fault, "took_over"));
        ck_assert(!took_over || strstr("ready replaced", text_field(fault, "standby")));
        takeovers += took_over;
    }
    ck_assert_int_ge(takeovers, 8);
    ck_assert_int_eq(count_field(report, "takeovers"), takeovers);
}
END_TEST

START_TEST(the_writer_waits_for_a_standby_that_starts_slowly)
{
    const struct result *result = ckptctl("drill", "--standby", "--kills=1", "--fault=kill",
                                          "--junit", scratch_path("junit.xml"), "--", "sh", "-c",
                                          "sleep 0.4; \"$0\" && echo done", SUBJECT);
    assert_code(result, 0);
    assert_contains(result->out, "the standby took over");
    assert_contains(result->out, "takeovers      1, ");
    assert_contains(file_text(scratch_path("junit.xml")), "; the standby took over;");
}
END_TEST

START_TEST(the_example_engine_is_taken_over_after_every_kind_of_fault)
{
    setenv("CONCORDIA_EXECUTOR", "resident", 1); /* `auto` may leave none to hang */
    json_t *report =
        passing(ckptctl("drill", "--softgpu", "--standby", shapes[_i], "--kills=5", "--json"));
    for (const char *const *kind =
             WORDS("kill", "stop", "kill-commit", "device-error", _i == 0 ? "hang" : NULL);
         *kind; kind++)
        ck_assert_msg(faults_with(report, "kind", *kind) > 0, "no %s was delivered", *kind);
    ck_assert_int_gt(count_field(report, "totals.followed_bytes"), 0);
}
END_TEST

static const struct {
    const char *flaw, *fault, *cause, *message;
} flaws[] = {
    {"wrong-state", "kill", "output-differs", "in line 2"},
    {"never-restores", "kill", "started-over", "it restored nothing"},
    {"damages-store", "kill", "store-damaged", "checksum"},
    {"reopens", "kill", "no-takeover", "opened one anew"},
    {"fails-standing-by", "kill", "no-takeover",
     "the standby exited with status 7 before its turn"},
    {"never-stands-by", "kill", "no-takeover", "the standby was not ready"},
    {"wakes-up", "stop", "not-fenced", "sealed an epoch after it was stopped"},
};

START_TEST(a_flawed_program_fails)
{
    json_t *report = failing(ckptctl("drill", "--standby", "--kills=1", "--stall-timeout=3",
                                     "--fault", flaws[_i].fault, "--json", SUBJECT, flaws[_i].flaw),
                             flaws[_i].cause, flaws[_i].message);
    if (strcmp(flaws[_i].flaw, "fails-standing-by") == 0)
        assert_contains(text_field(report, "failure.detail"), "no room for a second model");
}
END_TEST

START_TEST(faults_that_do_not_go_with_the_options_are_refused)
{
    const struct result *result = ckptctl("drill", "--fault=stop", SUBJECT);
    assert_code(result, 2);
    assert_contains(result->err, "--fault stop needs --standby");
    result = ckptctl("drill", "--standby", "--fault=kill-restore", SUBJECT);
    assert_code(result, 2);
    assert_contains(result->err, "cannot go with --standby");
}
END_TEST

START_TEST(an_interruption_leaves_neither_a_held_writer_nor_its_standby)
{
    /* The third to start is the first standby. */
    const char *script = "echo >>\"$0\"; n=$(wc -l <\"$0\"); echo $$. >\"$0.$n\"\n"
                         "[ \"$n\" = 3 ] && exec sleep 200; exec \"$1\"";
    pid_t id = command_start(WORDS(CKPTCTL, "drill", "--standby", "--fault=stop", "--", "sh", "-c",
                                   script, scratch_path("id"), SUBJECT));
    await_text(scratch_path("id.3"), ".");
    kill(id, SIGTERM);
    ck_assert_int_eq(command_finish(id)->signal, SIGTERM);
    ck_assert(!is_running(scratch_path("id.2")));
    ck_assert(!is_running(scratch_path("id.3")));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("drill_standby");
    TCase *tests = test_case(suite, "engine");
    tcase_add_loop_test(tests, the_example_engine_is_taken_over_after_every_kind_of_fault, 0,
                        COUNT_OF(shapes));
    tests = test_case(suite, "passes");
    tcase_add_loop_test(tests, a_stopped_writer_is_replaced_once_its_heartbeat_is_missed, 0,
                        COUNT_OF(shapes));
    tcase_add_loop_test(tests, faults_strike_writers_standbys_and_takeovers, 0, COUNT_OF(shapes));
    tcase_add_test(tests, the_writer_waits_for_a_standby_that_starts_slowly);
    tests = test_case(suite, "fails");
    tcase_add_loop_test(tests, a_flawed_program_fails, 0, COUNT_OF(flaws));
    tcase_add_test(tests, faults_that_do_not_go_with_the_options_are_refused);
    tcase_add_test(tests, an_interruption_leaves_neither_a_held_writer_nor_its_standby);
    return suite;
}
