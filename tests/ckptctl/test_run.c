/* ckptctl run: environment, restarts, signals and terminals. */
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/harness.h"

#define RUN CKPTCTL, "run", "--store", scratch_path("store")

/* The script gets a scratch file as $0. */
#define SHELL(script) "--", "sh", "-c", (script), scratch_path("note")

static const char *note(void)
{
    return file_text(scratch_path("note"));
}

START_TEST(sets_its_variables_and_keeps_the_users)
{
    setenv("LD_PRELOAD", "libm.so.6", 1);
    setenv("LD_LIBRARY_PATH", "/users/own", 1);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    ck_assert_int_eq(chdir("/dev"), 0);
    const struct result *result = ckptctl("run", "--store=relative", "--size", "2 mb", "env");
    assert_code(result, 0);
    assert_contains(result->out, "CONCORDIA_STORE=/dev/relative\n");
    assert_contains(result->out, "CONCORDIA_SIZE=2097152\n");
    assert_contains(result->out, "LD_PRELOAD=libm.so.6:/");
    assert_contains(result->out, "/libconcordia-preload.so\n");
    assert_contains(result->out, "LD_LIBRARY_PATH=/users/own\n");
    ck_assert_str_eq(result->err, "");

    result = command(RUN, "--softgpu", SHELL("ls \"${LD_LIBRARY_PATH%:/users/own}\""));
    assert_contains(result->out, "libcuda.so.1\n");
}
END_TEST

START_TEST(options_after_the_command_are_its_own)
{
    ck_assert_str_eq(command(RUN, "printf", "%s,", "--help", "--", "-x")->out, "--help,--,-x,");
}
END_TEST

START_TEST(a_clean_exit_is_final)
{
    assert_code(command(RUN, SHELL("echo life >>\"$0\"")), 0);
    ck_assert_str_eq(note(), "life\n");
}
END_TEST

START_TEST(backs_off_then_gives_up_with_the_programs_status)
{
    const struct result *result = command(RUN, "--restarts=2", SHELL("echo life >>\"$0\"; exit 9"));
    assert_code(result, 9);
    ck_assert_str_eq(note(), "life\nlife\nlife\n");
    assert_contains(result->err, "exited with status 9; restart 1 of 2 in 100 ms");
    assert_contains(result->err, "restart 2 of 2 in 200 ms");
    assert_code(command(RUN, "--restarts=0", SHELL("kill -KILL $$")), 128 + SIGKILL);
}
END_TEST

START_TEST(a_killed_program_resumes)
{
    char *expected = strdup(command(RUN, SUBJECT)->out);
    unlink(scratch_path("store"));
    setenv("CONCORDIA_FAULT", "kill-commit@15", 1); /* in every life, so it takes three */
    const struct result *result = command(RUN, SUBJECT);
    assert_code(result, 0);
    assert_contains(result->err, "died of signal 9 (Killed); restart 2 of 3 in 100 ms");
    assert_contains(result->out, "40 steps");
    ck_assert_str_eq(result->out, expected);
    free(expected);
}
END_TEST

START_TEST(a_stalled_program_is_killed_and_restarted)
{
    assert_code(command(RUN, SUBJECT), 0);
    const struct result *result =
        command(RUN, "--restarts=1", "--stall-timeout=0.2", SUBJECT, "hangs");
    assert_code(result, 128 + SIGKILL);
    assert_contains(result->err, "has sealed nothing for 200 ms");
    assert_contains(result->err, "restart 1 of 1");
}
END_TEST

START_TEST(start_up_is_not_a_stall)
{
    assert_code(command(RUN, SUBJECT), 0);
    assert_code(command(RUN, "--stall-timeout=0.05", "sleep", "0.5"), 0);
}
END_TEST

START_TEST(the_default_store_is_named_with_how_to_remove_it)
{
    const struct result *result = ckptctl("run", SUBJECT, scratch_path("makes it unique"));
    assert_code(result, 0);
    char store[256];
    assert_contains(result->err, "rm /");
    ck_assert_int_eq(sscanf(strstr(result->err, "rm /"), "rm %255s", store), 1);
    ck_assert_int_eq(unlink(store), 0);
    assert_contains(ckptctl("run", "true")->err, "nothing was kept");
}
END_TEST

START_TEST(a_command_that_cannot_run_is_not_retried)
{
    const struct result *result = command(RUN, "no-such-command");
    assert_code(result, 127);
    ck_assert_str_eq(result->err, "ckptctl: cannot find the command no-such-command on the PATH\n");
    result = command(RUN, "/dev/null");
    assert_code(result, 126);
    ck_assert_str_eq(result->err, "ckptctl: cannot run /dev/null: Permission denied\n");
}
END_TEST

/* The first life leaves a child in its group and a grandchild in a session of its own. */
START_TEST(nothing_of_the_program_outlives_a_restart)
{
    const struct result *result =
        command(RUN, "--restarts=1",
                SHELL("if [ -e \"$0\" ]; then ! kill -0 $(cat \"$0\") && ! kill -0 $(cat "
                      "\"$0.2\"); exit; fi\n"
                      "sleep 200 & echo $! >\"$0\"\n"
                      "setsid sh -c 'sleep 200 & echo $! >\"$0.2\"; wait' \"$0\" &\n"
                      "until [ -s \"$0.2\" ]; do sleep 0.01; done; exit 1"));
    assert_code(result, 0);
    assert_contains(result->err, "restart 1 of 1");
}
END_TEST

START_TEST(a_child_that_ckptctl_inherited_is_left_alone)
{
    assert_code(command("sh", "-c", "sleep 200 & echo $! >\"$0\"; exec \"$@\"",
                        scratch_path("note"), RUN, "--restarts=1", "false"),
                1);
    ck_assert(is_running(scratch_path("note")));
    kill((pid_t)strtol(note(), NULL, 10), SIGKILL);
}
END_TEST

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

START_TEST(signals_are_forwarded_and_a_stop_is_final)
{
    pid_t id = command_start(
        WORDS(RUN, SHELL("trap 'echo message >>\"$0\"' USR1; trap 'exit 5' TERM INT HUP\n"
                         "echo ready >>\"$0\"; while :; do sleep 0.02; done")));
    await_text(scratch_path("note"), "ready");
    kill(id, SIGUSR1);
    await_text(scratch_path("note"), "message");
    kill(id, stop_signals[_i]);
    assert_code(command_finish(id), 5);
    ck_assert_str_eq(note(), "ready\nmessage\n");
}
END_TEST

START_TEST(a_program_that_was_told_to_stop_stays_stopped)
{
    assert_code(command(RUN, SHELL("echo life >>\"$0\"; kill -TERM $$")), 128 + SIGTERM);
    ck_assert_str_eq(note(), "life\n");
}
END_TEST

START_TEST(a_stop_cuts_a_back_off_short)
{
    pid_t id = command_start(WORDS(RUN, "--restarts=1000", "false"));
    await_text(scratch_path("err"), "restart 2 of");
    kill(id, SIGTERM);
    const struct result *result = command_finish(id);
    ck_assert(result->code == 1 || result->code == 128 + SIGTERM);
}
END_TEST

START_TEST(a_terminal_works_across_restarts_and_ctrl_c_comes_once)
{
    const char *const *argv =
        WORDS(RUN, SHELL("trap 'echo interrupt >>\"$0\"; stop=1' INT\n"
                         "read -r line; echo \"$line\" >>\"$0\"; [ \"$line\" = two ] || exit 1\n"
                         "until [ \"$stop\" ]; do sleep 0.02; done; sleep 0.3; exit 6"));
    int terminal, status;
    pid_t id = forkpty(&terminal, NULL, NULL, NULL);
    ck_assert_int_ge(id, 0);
    if (id == 0) {
        signal(SIGINT, SIG_DFL);
        execv(argv[0], (char *const *)argv);
        _exit(125);
    }
    ck_assert_int_eq(write(terminal, "one\ntwo\n", 8), 8);
    await_text(scratch_path("note"), "two");
    ck_assert_int_eq(write(terminal, "\003", 1), 1);
    ck_assert_int_eq(waitpid(id, &status, 0), id);
    ck_assert_int_eq(status, W_EXITCODE(6, 0));
    ck_assert_str_eq(note(), "one\ntwo\ninterrupt\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("run");
    TCase *tests = test_case(suite, "run");
    tcase_add_test(tests, sets_its_variables_and_keeps_the_users);
    tcase_add_test(tests, options_after_the_command_are_its_own);
    tcase_add_test(tests, a_clean_exit_is_final);
    tcase_add_test(tests, backs_off_then_gives_up_with_the_programs_status);
    tcase_add_test(tests, a_killed_program_resumes);
    tcase_add_test(tests, a_stalled_program_is_killed_and_restarted);
    tcase_add_test(tests, start_up_is_not_a_stall);
    tcase_add_test(tests, the_default_store_is_named_with_how_to_remove_it);
    tcase_add_test(tests, a_command_that_cannot_run_is_not_retried);
    tcase_add_test(tests, nothing_of_the_program_outlives_a_restart);
    tcase_add_test(tests, a_child_that_ckptctl_inherited_is_left_alone);
    tcase_add_loop_test(tests, signals_are_forwarded_and_a_stop_is_final, 0,
                        COUNT_OF(stop_signals));
    tcase_add_test(tests, a_program_that_was_told_to_stop_stays_stopped);
    tcase_add_test(tests, a_stop_cuts_a_back_off_short);
    tcase_add_test(tests, a_terminal_works_across_restarts_and_ctrl_c_comes_once);
    return suite;
}
