/* The engine split over ranks, with the test as their launcher. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "examples/llm/arithmetic.h"
#include "examples/llm/meeting.h"
#include "tests/llm/folder.h"
#include "tests/llm/run.h"

#define MOST_RANKS 3
#define A_WHILE_US 200000
#define SHORT "--tokens=24"
#define SHORT_STEPS 26

#define ARGUMENTS(...) \
    ((const char *const[]){LLM_PROGRAM, "--report", scratch_path("report"), __VA_ARGS__, NULL})

struct group {
    int size;
    struct started started[MOST_RANKS];
    struct run runs[MOST_RANKS];
};

static void set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void start_rank(struct group *group, int rank, const char *const *arguments)
{
    set_number("RANK", rank);
    set_number("WORLD_SIZE", group->size);
    group->started[rank] = run_start(arguments);
    unsetenv("RANK");
    unsetenv("WORLD_SIZE");
}

/* As a launcher does, this ends all ranks once one has failed, but lets them err for a while. */
static void finish(struct group *group)
{
    bool failed = false;
    for (int left = group->size; left > 0; left--) {
        siginfo_t ended;
        ck_assert_int_eq(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT), 0);
        for (int rank = 0; rank < group->size; rank++) {
            if (group->started[rank].pid == ended.si_pid) {
                group->runs[rank] = run_finish(group->started[rank]);
                group->started[rank].pid = 0;
                failed |= group->runs[rank].status != 0;
            }
        }
        if (failed && left > 1)
            usleep(A_WHILE_US);
        for (int rank = 0; failed && rank < group->size; rank++)
            if (group->started[rank].pid)
                kill(group->started[rank].pid, SIGKILL);
    }
}

/* The rank `faulty` gets CONCORDIA_FAULT. */
static struct group run_with_fault(int size, int faulty, const char *fault,
                                   const char *const *arguments)
{
    struct group group = {.size = size};
    for (int rank = 0; rank < size; rank++) {
        if (rank == faulty)
            setenv("CONCORDIA_FAULT", fault, 1);
        start_rank(&group, rank, arguments);
        unsetenv("CONCORDIA_FAULT");
    }
    finish(&group);
    return group;
}

#define RUN_RANKS(size, ...) run_with_fault(size, -1, "", ARGUMENTS(__VA_ARGS__))

static void assert_printed(struct group group, struct run wanted)
{
    assert_succeeded(wanted);
    for (int rank = 0; rank < group.size; rank++) {
        assert_succeeded(group.runs[rank]);
        ck_assert_str_eq(group.runs[rank].out, rank ? "" : wanted.out);
    }
}

static void assert_ended_because(struct group group, const char *cause)
{
    const struct run *first = &group.runs[group.runs[0].status != 1];
    ck_assert_int_eq(first->status, 1);
    assert_contains(first->err, "a rank cannot run without its checkpoints");
    assert_contains(first->err, cause);
}

START_TEST(any_number_of_ranks_prints_the_same_text)
{
    struct run wanted = RUN(SHORT, "--no-checkpoint");
    assert_printed(RUN_RANKS(_i, SHORT, "--no-checkpoint"), wanted);
    assert_printed(RUN_RANKS(_i, SHORT), wanted);
    ck_assert_int_ne(access(scratch_path("store/nccl-id"), F_OK), 0);
    assert_printed(RUN_RANKS(_i, "--tokenize"), RUN("--tokenize"));
}
END_TEST

START_TEST(a_model_from_a_folder_is_split_too)
{
    struct config config = small_model;
    config.tied = _i;
    const char *folder = folder_write(&config, false);
    struct run wanted = RUN("--model", folder, "--tokens=8", "--ids", "--no-checkpoint");
    assert_printed(RUN_RANKS(2, "--model", folder, "--tokens=8", "--ids"), wanted);
}
END_TEST

START_TEST(each_rank_logs_its_own_layers_on_its_own_device)
{
    setenv("SOFTGPU_DEVICES", "2", 1);
    struct group group = {.size = 2};
    for (int rank = 0; rank < 2; rank++) {
        set_number("LOCAL_RANK", !rank);
        start_rank(&group, rank, ARGUMENTS(SHORT));
    }
    finish(&group);
    assert_contains(group.runs[0].err, "rank 0 of 2 runs layers 0 to 1 on device 1");
    assert_contains(group.runs[1].err, "rank 1 of 2 runs layers 2 to 2 on device 0");
    ck_assert_int_eq(reported("kv_bytes_per_token"), 4096);
    ck_assert_int_eq(reported_in("report.rank-1", "kv_bytes_per_token"), 2048);
    ck_assert_int_eq(reported("payload_bytes") - reported_in("report.rank-1", "payload_bytes"),
                     2048 * reported("tokens_processed"));
}
END_TEST

START_TEST(all_carry_on_from_one_step_after_a_kill_of_either)
{
    struct run wanted = RUN(SHORT, "--no-checkpoint");
    struct group killed = run_with_fault(2, _i, "kill-commit@9", ARGUMENTS(SHORT));
    ck_assert_int_eq(killed.runs[_i].status, -SIGKILL);
    /* The first request gains a token at every step. Both ranks had the ninth, and one sealed it.
     */
    ck_assert_uint_eq(strlen(killed.runs[0].out), 8);
    ck_assert_mem_eq(killed.runs[0].out, wanted.out, 8);
    killed = run_with_fault(2, !_i, "kill-restore@1", ARGUMENTS(SHORT));
    ck_assert_int_eq(killed.runs[!_i].status, -SIGKILL);

    assert_printed(RUN_RANKS(2, SHORT), wanted);
    ck_assert_int_eq(reported("resumed_step"), 8);
    ck_assert_int_eq(reported_in("report.rank-1", "resumed_step"), 8);
    ck_assert_int_eq(reported("steps"), SHORT_STEPS - 8);
}
END_TEST

START_TEST(a_rank_does_not_run_on_when_its_store_fills)
{
    setenv("CONCORDIA_SIZE", "1M", 1);
    assert_ended_because(RUN_RANKS(2, "--requests=6"), "full");
}
END_TEST

START_TEST(another_run_ends_and_leaves_the_stores_alone)
{
    struct run wanted = RUN(SHORT, "--no-checkpoint");
    assert_printed(RUN_RANKS(2, SHORT), wanted);
    assert_ended_because(RUN_RANKS(2, SHORT, "--seed=2"), "identity");
    assert_printed(RUN_RANKS(2, SHORT), wanted);
    ck_assert_int_eq(reported("resumed_step"), SHORT_STEPS);
}
END_TEST

/* Rank 1 starts first, and finds an id whose writer has ended, or is of another history. */
START_TEST(an_earlier_lifes_id_is_passed_over)
{
    struct run wanted = RUN(SHORT, "--no-checkpoint");
    ck_assert_int_eq(mkdir(scratch_path("store"), 0700), 0);
    int offer = meeting_offer(scratch_path("store/nccl-id"), _i, &(struct nccl_id){"stale"});
    if (_i == 0)
        close(offer);
    struct group group = {.size = 2};
    start_rank(&group, 1, ARGUMENTS(SHORT, "--no-checkpoint"));
    usleep(A_WHILE_US);
    start_rank(&group, 0, ARGUMENTS(SHORT, "--no-checkpoint"));
    finish(&group);
    assert_printed(group, wanted);
}
END_TEST

static const struct {
    const char *variables[4], *message;
} launches[] = {
    {{"WORLD_SIZE=2"}, "RANK is \"\", but must be a whole number from 0 to 1"},
    {{"WORLD_SIZE=2", "RANK=2"}, "RANK is \"2\", but must be a whole number from 0 to 1"},
    {{"WORLD_SIZE=two", "RANK=0"}, "WORLD_SIZE is \"two\""},
    {{"WORLD_SIZE=4", "RANK=0"}, "the model has only 3 layers"},
    {{"WORLD_SIZE=2", "RANK=0", "LOCAL_RANK=-1"}, "LOCAL_RANK is \"-1\""},
    {{"WORLD_SIZE=2", "RANK=0", "CONCORDIA_STORE="}, "several ranks need CONCORDIA_STORE"},
    {{"OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK=1x"}, "OMPI_COMM_WORLD_RANK is \"1x\""},
    {{"WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=5"}, "SLURM_PROCID is \"5\""},
};

START_TEST(a_bad_launch_is_refused_by_name)
{
    const char *arguments[6] = {"/usr/bin/env"};
    size_t count = 1;
    for (const char *const *variable = launches[_i].variables; *variable; variable++)
        arguments[count++] = *variable;
    arguments[count] = LLM_PROGRAM;
    struct run run = run_program(arguments);
    ck_assert_int_eq(run.status, 1);
    assert_contains(run.err, launches[_i].message);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("ranks");
    TCase *tests = test_case(suite, "ranks");
    tcase_add_loop_test(tests, any_number_of_ranks_prints_the_same_text, 1, MOST_RANKS + 1);
    tcase_add_loop_test(tests, a_model_from_a_folder_is_split_too, 0, 2);
    tcase_add_test(tests, each_rank_logs_its_own_layers_on_its_own_device);
    tcase_add_loop_test(tests, all_carry_on_from_one_step_after_a_kill_of_either, 0, 2);
    tcase_add_test(tests, a_rank_does_not_run_on_when_its_store_fills);
    tcase_add_test(tests, another_run_ends_and_leaves_the_stores_alone);
    tcase_add_loop_test(tests, an_earlier_lifes_id_is_passed_over, 0, 2);
    tcase_add_loop_test(tests, a_bad_launch_is_refused_by_name, 0, COUNT_OF(launches));
    return suite;
}
