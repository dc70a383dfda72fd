/* The engine as a program: what it prints, and how it comes through crashes and a failing store. */
#include <concordia.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "examples/llm/arithmetic.h"
#include "examples/llm/files.h"
#include "store/inspect.h"
#include "tests/llm/folder.h"
#include "tests/llm/run.h"

/* Prompts of 16, 24 and 35 tokens take three steps of prefill, so the last request ends at 26. */
#define SHORT "--tokens=24"
#define SHORT_STEPS 26
#define UNPROTECTED "running on without checkpoints"

static struct run undisturbed(void)
{
    struct run run = RUN(SHORT, "--no-checkpoint");
    assert_succeeded(run);
    return run;
}

static struct run run_with_fault(const char *fault)
{
    setenv("CONCORDIA_FAULT", fault, 1);
    struct run run = RUN(SHORT);
    unsetenv("CONCORDIA_FAULT");
    return run;
}

static void assert_finished(struct run run, const struct run *wanted)
{
    assert_succeeded(run);
    ck_assert_str_eq(run.out, wanted->out);
}

static void assert_unprotected(struct run run, const struct run *wanted, const char *cause)
{
    assert_finished(run, wanted);
    assert_contains(run.err, UNPROTECTED);
    assert_contains(strstr(run.err, UNPROTECTED), cause);
    ck_assert_ptr_null(strstr(strstr(run.err, UNPROTECTED) + 1, UNPROTECTED));
    ck_assert_int_eq(reported("resumed_step"), 0);
}

START_TEST(with_no_arguments_it_prints_three_lines_of_text)
{
    struct run run = RUN_PROGRAM(LLM_PROGRAM);
    assert_succeeded(run);
    ck_assert_uint_eq(strlen(run.out), 3 * 65);
    for (int i = 0; i < 3 * 65; i++)
        ck_assert(i % 65 == 64 ? run.out[i] == '\n' : run.out[i] >= ' ' && run.out[i] <= '~');
    assert_finished(RUN("--no-checkpoint"), &run);
    ck_assert_str_ne(RUN("--no-checkpoint", "--seed=2").out, run.out);
}
END_TEST

START_TEST(a_request_does_not_depend_on_its_batch)
{
    struct run few = RUN("--no-checkpoint", "--tokens=4", "--ids", "--requests=1");
    struct run many = RUN("--no-checkpoint", "--tokens=4", "--ids", "--requests=64");
    assert_succeeded(few);
    ck_assert_int_eq(reported("tokens_generated"), 64 * 4);
    ck_assert_mem_eq(many.out, few.out, strlen(few.out));
    ck_assert_int_ne(access(scratch_path("store"), F_OK), 0);
}
END_TEST

static const int kill_steps[] = {2, 3, 4, 18, SHORT_STEPS};

START_TEST(it_carries_on_after_a_kill)
{
    struct run wanted = undisturbed();
    char fault[32];
    snprintf(fault, sizeof fault, "kill-commit@%d", kill_steps[_i]);
    struct run killed = run_with_fault(fault);
    ck_assert_int_eq(killed.status, -SIGKILL);
    ck_assert_mem_eq(killed.out, wanted.out, strlen(killed.out));
    ck_assert_int_eq(run_with_fault("kill-restore@1").status, -SIGKILL);

    struct run resumed = RUN(SHORT);
    assert_finished(resumed, &wanted);
    assert_contains(resumed.err, "resumed at step");
    int64_t step = reported("resumed_step");
    ck_assert_int_ge(step, kill_steps[_i] - 1);
    ck_assert_int_eq(step + reported("steps"), SHORT_STEPS);
    /* The first request gains a token at every step. All that were shown had been sealed. */
    ck_assert_int_eq(strcspn(killed.out, "\n"), kill_steps[_i] > 24 ? 24 : kill_steps[_i] - 1);
}
END_TEST

START_TEST(a_device_error_ends_it_and_the_next_process_carries_on)
{
    struct run wanted = undisturbed(), failed = run_with_fault("device-error@9");
    ck_assert_int_eq(failed.status, 1);
    assert_contains(failed.err, "CUDA_ERROR_");
    assert_finished(RUN(SHORT), &wanted);
    ck_assert_int_ge(reported("resumed_step"), 8);
}
END_TEST

START_TEST(a_void_epoch_is_committed_again)
{
    struct run wanted = undisturbed();
    setenv("CONCORDIA_EXECUTOR", "resident", 1);
    setenv("CONCORDIA_WATCHDOG_MS", "300", 1);
    struct run run = run_with_fault("hang@9:4000");
    assert_finished(run, &wanted);
    ck_assert_ptr_null(strstr(run.err, UNPROTECTED));

    struct store_activity activity;
    ck_assert_int_eq(store_peek(scratch_path("store"), &activity), CONCORDIA_OK);
    ck_assert_uint_gt(activity.counters[COUNTER_VOIDED], 0);

    assert_finished(RUN(SHORT), &wanted);
    ck_assert_int_eq(reported("resumed_step"), SHORT_STEPS);
}
END_TEST

START_TEST(a_stop_token_ends_a_request_also_after_a_restart)
{
    const char *folder = folder_write(&small_model, false);
    struct run endless = RUN("--model", folder, "--prompt=a", "--ids", "--no-checkpoint");
    assert_succeeded(endless);
    char *end, setting[32];
    ck_assert_int_ge(strtol(endless.out, &end, 10), 0);
    snprintf(setting, sizeof setting, "id\": [%ld]", strtol(end, &end, 10));
    folder_edit("config.json", "id\": null", setting);
    end[0] = '\n', end[1] = '\0';

    assert_finished(RUN("--model", folder, "--prompt=a", "--ids"), &endless);
    assert_finished(RUN("--model", folder, "--prompt=a", "--ids"), &endless);
    ck_assert_int_eq(reported("resumed_step"), 2);
    ck_assert_int_eq(reported("steps"), 0);
}
END_TEST

START_TEST(the_log_holds_little_but_the_state)
{
    int requests = _i ? 3 : 1, processed = (_i ? 16 + 24 + 35 : 16) + requests * 63;
    assert_succeeded(RUN(_i ? "--requests=3" : "--requests=1"));
    ck_assert_int_eq(reported("tokens_generated"), requests * 64);
    ck_assert_int_eq(reported("tokens_processed"), processed);
    ck_assert_int_eq(reported("decode_steps"), 62);
    ck_assert_int_eq(reported("resident_commits") + reported("inline_commits"), reported("steps"));
    ck_assert_int_eq(reported("kv_bytes_per_token"), 6144);
    ck_assert_int_gt(reported("state_bytes"), 6144 * processed);
    ck_assert_int_eq(reported("payload_bytes"), reported("state_bytes"));
    ck_assert_int_le(reported("logged_bytes"), reported("state_bytes") * 11 / 10);
}
END_TEST

static const char *const other_runs[] = {"--seed=2", "--temperature=0.5", "--tokens=25",
                                         "--requests=2", "--chat"};

START_TEST(another_run_leaves_the_store_alone)
{
    struct run first = RUN(SHORT), wanted = RUN(SHORT, other_runs[_i], "--no-checkpoint");
    assert_unprotected(RUN(SHORT, other_runs[_i]), &wanted, "identity");
    assert_finished(RUN(SHORT), &first);
    ck_assert_int_eq(reported("resumed_step"), SHORT_STEPS);
}
END_TEST

static void flip_byte(const char *path, off_t offset)
{
    unsigned char byte;
    int fd = open(path, O_RDWR);
    ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

START_TEST(one_changed_weight_is_another_identity)
{
    const char *folder = folder_write(&small_model, false);
    assert_succeeded(RUN("--model", folder, "--tokens=2"));
    flip_byte(folder_file("model.safetensors"), 300000);
    struct run wanted = RUN("--model", folder, "--tokens=2", "--no-checkpoint");
    assert_unprotected(RUN("--model", folder, "--tokens=2"), &wanted, "identity");
}
END_TEST

START_TEST(it_runs_on_beside_another_writer)
{
    struct run wanted = undisturbed();
    concordia_store *store;
    struct concordia_options options = {
        .struct_size = sizeof options, .path = scratch_path("store"), .identity = "held"};
    ck_assert_int_eq(concordia_open(&options, &store), CONCORDIA_OK);
    assert_unprotected(RUN(SHORT), &wanted, "writer");
    ck_assert_int_eq(concordia_close(store), CONCORDIA_OK);
}
END_TEST

START_TEST(it_runs_on_when_the_store_fills_and_can_resume_from_there)
{
    struct run wanted = RUN("--requests=6", "--no-checkpoint");
    setenv("CONCORDIA_SIZE", "2M", 1);
    assert_unprotected(RUN("--requests=6"), &wanted, "full");
    assert_finished(RUN("--requests=6"), &wanted);
    ck_assert_int_gt(reported("resumed_step"), 0);
}
END_TEST

/* Where an object's last bytes lie in the store. */
static off_t find_in_store(const char *object)
{
    concordia_store *store;
    struct concordia_options options = {.struct_size = sizeof options,
                                        .path = scratch_path("store"),
                                        .flags = CONCORDIA_OPEN_READ_ONLY};
    char bytes[12];
    uint64_t size = 0;
    ck_assert_int_eq(concordia_open(&options, &store), CONCORDIA_OK);
    ck_assert_int_eq(concordia_size(store, object, &size), CONCORDIA_OK);
    ck_assert_int_eq(concordia_read(store, object, size - sizeof bytes, bytes, sizeof bytes), 0);
    concordia_close(store);
    struct mapping file = map_file("", options.path);
    const char *found = memmem(file.bytes, file.size, bytes, sizeof bytes);
    ck_assert_ptr_nonnull(found);
    off_t offset = found - file.bytes;
    unmap_file(&file);
    return offset;
}

START_TEST(it_starts_over_when_the_store_is_damaged)
{
    struct run wanted = RUN(SHORT);
    assert_succeeded(wanted);
    off_t offset = find_in_store("kv");
    flip_byte(scratch_path("store"), offset);
    assert_unprotected(RUN(SHORT), &wanted, "damaged");
}
END_TEST

START_TEST(the_cache_is_private_spares_nvrtc_and_is_not_trusted_when_damaged)
{
    struct run wanted = undisturbed();
    setenv("CONCORDIA_CACHE", scratch_path("cache/new"), 1);
    umask(0);
    assert_finished(undisturbed(), &wanted);
    glob_t files;
    struct stat info;
    ck_assert_int_eq(glob(scratch_path("cache/new/llm-*"), 0, NULL, &files), 0);
    ck_assert_uint_eq(files.gl_pathc, 1);
    ck_assert(stat(files.gl_pathv[0], &info) == 0 && (info.st_mode & 0777) == 0600);

    setenv("CONCORDIA_NVRTC", scratch_path("no-such-library"), 1);
    assert_finished(undisturbed(), &wanted);
    ck_assert_int_eq(chmod(scratch_path("cache/new"), 0777), 0);
    assert_contains(RUN(SHORT).err, "cannot load CONCORDIA_NVRTC");
    ck_assert_int_eq(chmod(scratch_path("cache/new"), 0700), 0);
    flip_byte(files.gl_pathv[0], 20);
    assert_contains(RUN(SHORT).err, "cannot load CONCORDIA_NVRTC");
    globfree(&files);
}
END_TEST

START_TEST(the_first_program_carries_on_too)
{
    struct run wanted = RUN_PROGRAM(FIRST_PROGRAM);
    assert_contains(wanted.out, "\n27 takes 111 hops\n");
    ck_assert_int_eq(unlink(scratch_path("store")), 0);
    /* Each attempt is killed at its 120th commit, so one that started over would never end. */
    setenv("CONCORDIA_FAULT", "kill-commit@120", 1);
    ck_assert_int_eq(RUN_PROGRAM(FIRST_PROGRAM).status, -SIGKILL);
    assert_finished(RUN_PROGRAM(FIRST_PROGRAM), &wanted);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine");
    TCase *tests = test_case(suite, "output");
    tcase_add_test(tests, with_no_arguments_it_prints_three_lines_of_text);
    tcase_add_test(tests, a_request_does_not_depend_on_its_batch);
    tcase_add_test(tests, a_stop_token_ends_a_request_also_after_a_restart);
    tcase_add_loop_test(tests, the_log_holds_little_but_the_state, 0, 2);
    tcase_add_test(tests, the_cache_is_private_spares_nvrtc_and_is_not_trusted_when_damaged);

    tests = test_case(suite, "crashes");
    tcase_add_loop_test(tests, it_carries_on_after_a_kill, 0, COUNT_OF(kill_steps));
    tcase_add_test(tests, a_device_error_ends_it_and_the_next_process_carries_on);
    tcase_add_test(tests, a_void_epoch_is_committed_again);
    tcase_add_test(tests, the_first_program_carries_on_too);

    tests = test_case(suite, "failing store");
    tcase_add_loop_test(tests, another_run_leaves_the_store_alone, 0, COUNT_OF(other_runs));
    tcase_add_test(tests, one_changed_weight_is_another_identity);
    tcase_add_test(tests, it_runs_on_beside_another_writer);
    tcase_add_test(tests, it_runs_on_when_the_store_fills_and_can_resume_from_there);
    tcase_add_test(tests, it_starts_over_when_the_store_is_damaged);
    return suite;
}
