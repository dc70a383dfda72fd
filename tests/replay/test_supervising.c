/* ckptctl run, drill and status, on a program that knows nothing of Concordia. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/harness.h"

#define OPTIONS "--every=1", "--size=2M"
#define RUN CKPTCTL, "run", "--store", scratch_path("store"), OPTIONS
#define COMMAND "--", PROGRAM, scratch_path("prompt")

static char expected[CAPTURED_MAX];

static void set_prompt(const char *prompt)
{
    FILE *file = fopen(scratch_path("prompt"), "w");
    ck_assert(file && fputs(prompt, file) >= 0 && fclose(file) == 0);
    memcpy(expected, command(PROGRAM, scratch_path("prompt"))->out, sizeof expected);
    ck_assert_str_ne(expected, "");
    unlink(scratch_path("prompt.lives"));
}

static size_t lives(void)
{
    return strlen(file_text(scratch_path("prompt.lives")));
}

static void crash_at_commit_8(void)
{
    setenv("CONCORDIA_FAULT", "kill-commit@8", 1);
    assert_code(command(RUN, "--restarts=0", COMMAND), 128 + SIGKILL);
    unsetenv("CONCORDIA_FAULT");
}

static json_t *status(void)
{
    return parse_report(ckptctl("status", "--json", scratch_path("store")));
}

static void expect_right_output(const struct result *result)
{
    assert_code(result, 0);
    ck_assert_str_eq(result->out, expected);
}

START_TEST(the_next_run_resumes_and_the_one_after_starts_afresh)
{
    set_prompt("one");
    crash_at_commit_8();
    ck_assert(json_is_true(field(status(), "automatic.replayable")));
    assert_contains(ckptctl("status", scratch_path("store"))->out, "replays up to step 7");
    if (_i)
        setenv("FLAW", "skips-exit-handlers", 1);
    const struct result *result = command(RUN, COMMAND);
    expect_right_output(result);
    assert_contains(result->err,
                    "resumed at step 7, having replayed 18 calls and skipped 7 launches");

    ck_assert_str_eq(text_field(status(), "automatic.why_cold"), "it ended cleanly");
    result = command(RUN, COMMAND);
    expect_right_output(result);
    ck_assert_str_eq(result->err, "");
}
END_TEST

START_TEST(a_difference_leads_to_a_cold_start_that_is_no_restart)
{
    set_prompt("one");
    crash_at_commit_8();
    set_prompt("two");
    const struct result *result =
        _i ? command(RUN, "--restarts=0", "--", "sh", "-c", "\"$@\"; true", "sh", PROGRAM,
                     scratch_path("prompt"))
           : command(RUN, "--restarts=0", COMMAND);
    expect_right_output(result);
    assert_contains(result->err, "replay stopped at call 4, cuMemcpyHtoD: its digest is");
    assert_contains(result->err,
                    "cold: call 4 (cuMemcpyHtoD) differed; the likely cause is a changed prompt");
    ck_assert_uint_eq(lives(), 2);
}
END_TEST

START_TEST(another_command_starts_cold_at_once)
{
    set_prompt("one");
    crash_at_commit_8();
    const struct result *result = command(RUN, COMMAND, "more");
    expect_right_output(result);
    ck_assert_str_eq(
        result->err,
        "concordia: starting cold: the store holds a run of another command or release\n");
}
END_TEST

START_TEST(three_failures_from_one_epoch_lead_to_a_cold_start)
{
    set_prompt("one");
    setenv("FLAW", "crashes", 1);
    const struct result *result = command(RUN, COMMAND);
    expect_right_output(result);
    assert_contains(result->err, "will start cold: it has failed 3 times from epoch 5");
    ck_assert_int_eq(count_field(status(), "counters.launches_run"), 12);
}
END_TEST

START_TEST(kills_from_outside_do_not_count)
{
    set_prompt("one");
    setenv("FLAW", "killed", 1);
    const struct result *result = command(RUN, "--restarts=5", COMMAND);
    expect_right_output(result);
    ck_assert_ptr_null(strstr(result->err, "cold"));
    ck_assert_int_eq(count_field(status(), "counters.launches_skipped"), 5);
}
END_TEST

START_TEST(nor_do_failures_of_the_machine)
{
    set_prompt("one");
    crash_at_commit_8();
    setenv("SOFTGPU_FAULT", "alloc:2", 1);
    const struct result *result = command(RUN, COMMAND);
    assert_code(result, EX_TEMPFAIL);
    ck_assert_uint_eq(lives(), 5);
    unsetenv("SOFTGPU_FAULT");
    result = command(RUN, COMMAND);
    expect_right_output(result);
    assert_contains(result->err, "resumed at step 7");
}
END_TEST

/* The second run finishes while the first, which has taken the store meanwhile, is still at work.
 */
START_TEST(a_run_never_ends_anothers_store)
{
    set_prompt("one");
    assert_code(command(RUN, "--", "sh", "-c",
                        "FLAW=lingers \"$0\" \"$1\" >/dev/null 2>&1 & echo $! >\"$1.id\"; "
                        "until [ -e \"$1.waiting\" ]; do sleep 0.05; done; \"$0\" \"$1\"",
                        PROGRAM, scratch_path("prompt")),
                0);
    ck_assert_int_eq(kill((pid_t)strtol(file_text(scratch_path("prompt.id")), NULL, 10), SIGKILL),
                     0);
    while (json_is_true(field(status(), "writer.alive")))
        usleep(10000);
    const struct result *result = command(RUN, COMMAND);
    expect_right_output(result);
    assert_contains(result->err, "resumed at step 5");
}
END_TEST

START_TEST(an_engines_store_is_moved_aside_and_not_lost)
{
    assert_code(command(RUN, SUBJECT), 0);
    const struct result *result = command(RUN, SUBJECT, "crashes");
    assert_code(result, 0);
    assert_contains(result->err, "will start cold: it has failed 3 times from epoch 40");
    assert_code(ckptctl("verify", scratch_path("store.failed")), 0);
}
END_TEST

START_TEST(an_interrupted_replay_keeps_its_journal)
{
    set_prompt("one");
    crash_at_commit_8();
    setenv("FLAW", "interrupted", 1);
    assert_contains(command(RUN, COMMAND)->err, "the next run will replay after all");
    ck_assert_uint_eq(lives(), 2);
    unsetenv("FLAW");
    const struct result *result = command(RUN, COMMAND);
    expect_right_output(result);
    assert_contains(result->err, "resumed at step 7");
}
END_TEST

START_TEST(a_default_store_goes_with_a_clean_end)
{
    char path[256];
    set_prompt("one");
    setenv("FLAW", "killed", 1);
    const struct result *result = ckptctl("run", OPTIONS, "--restarts=0", COMMAND);
    assert_contains(result->err, "the same command will resume");
    ck_assert_int_eq(sscanf(result->err, "ckptctl: the store is %255s", path), 1);
    ck_assert_int_eq(access(path, F_OK), 0);
    unsetenv("FLAW");
    expect_right_output(ckptctl("run", OPTIONS, COMMAND));
    ck_assert_int_ne(access(path, F_OK), 0);
}
END_TEST

START_TEST(a_drill_says_why_a_program_cannot_be_replayed)
{
    static const char *const cases[][3] = {{"has-callback", "unreplayable", "host callbacks"},
                                           {"seeds-from-clock", "diverged", "cuMemcpyHtoD"}};
    set_prompt("one");
    setenv("FLAW", cases[_i][0], 1);
    const struct result *result = ckptctl("drill", "--json", OPTIONS, COMMAND);
    assert_code(result, 1);
    json_t *report = parse_report(result);
    ck_assert_str_eq(text_field(report, "failure.cause"), cases[_i][1]);
    assert_contains(text_field(report, "failure.message"), cases[_i][2]);
}
END_TEST

START_TEST(the_example_engine_passes_a_drill_with_its_checkpoint_code_off)
{
    const struct result *result =
        ckptctl("drill", "--json", "--kills=20", "--every=1", "--size=16M", "--",
                BUILD_ROOT "/examples/llm/concordia-llm", "--no-checkpoint", "--tokens=40");
    assert_code(result, 0);
    json_t *report = parse_report(result);
    ck_assert_int_eq(count_field(report, "faults_delivered"), 20);
    ck_assert_int_gt(count_field(report, "totals.launches_skipped"), 0);
}
END_TEST

/* Each runs a script that stands in for the program. */
static const struct {
    const char *words[5], *server;
} command_lines[] = {
    {{"tritonserver", "--model-store=models"}, "Triton Inference Server is unprotected"},
    {{"ollama", "serve"}, "Ollama is unprotected"},
    {{"python3", "-u", "-m", "sglang.launch_server"}, "SGLang is unprotected"},
    {{"python3", "-m", "tinygrad.llm", "--serve=80"}, "tinygrad's server is unprotected"},
    {{"python3", "-m", "tinygrad.llm"}, NULL},
    {{"vllm", "bench", "serve"}, NULL},
    {{"python3", "client.py", "llama-server"}, NULL},
    {{"client", "llama-server"}, NULL},
};

START_TEST(a_known_server_is_told_that_it_is_unprotected)
{
    const char *const *words = command_lines[_i].words;
    char path[256];
    snprintf(path, sizeof path, "%s/%s", scratch_disk_path("bin") ? scratch_disk_path("bin") : "",
             words[0]);
    if (!scratch_disk_path("bin"))
        return;
    assert_code(
        command(
            "sh", "-c",
            "mkdir \"${0%/*}\"; printf '#!/bin/sh\\necho $CONCORDIA_AUTO' >\"$0\"; chmod +x \"$0\"",
            path),
        0);
    const struct result *result = command(RUN, "--", path, words[1], words[2], words[3]);
    assert_code(result, 0);
    ck_assert_str_eq(result->out, command_lines[_i].server ? "0\n" : "\n");
    if (command_lines[_i].server)
        assert_contains(result->err, command_lines[_i].server);
    else
        ck_assert_str_eq(result->err, "");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("supervising");
    TCase *tests = test_case(suite, "supervising");
    tcase_add_loop_test(tests, the_next_run_resumes_and_the_one_after_starts_afresh, 0, 2);
    tcase_add_loop_test(tests, a_difference_leads_to_a_cold_start_that_is_no_restart, 0, 2);
    tcase_add_test(tests, another_command_starts_cold_at_once);
    tcase_add_test(tests, three_failures_from_one_epoch_lead_to_a_cold_start);
    tcase_add_test(tests, kills_from_outside_do_not_count);
    tcase_add_test(tests, nor_do_failures_of_the_machine);
    tcase_add_test(tests, a_run_never_ends_anothers_store);
    tcase_add_test(tests, an_engines_store_is_moved_aside_and_not_lost);
    tcase_add_test(tests, an_interrupted_replay_keeps_its_journal);
    tcase_add_test(tests, a_default_store_goes_with_a_clean_end);
    tcase_add_loop_test(tests, a_drill_says_why_a_program_cannot_be_replayed, 0, 2);
    tcase_add_test(tests, the_example_engine_passes_a_drill_with_its_checkpoint_code_off);
    tcase_add_loop_test(tests, a_known_server_is_told_that_it_is_unprotected, 0,
                        COUNT_OF(command_lines));
    return suite;
}
