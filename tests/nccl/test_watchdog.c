/* When the watchdog ends a rank, and above all when it does not. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/exit_status.h"
#include "tests/nccl/ranks.h"
#include "tests/nccl/ticks.h"

#define SURVIVED "the rank has survived so far"

static ncclResult_t async_error(void)
{
    ncclResult_t error;
    NCCL(ncclCommGetAsyncError(rank.comm, &error));
    return error;
}

/* Long enough for the stream to reach what is queued, unless the machine is very busy. */
static void settle(void)
{
    clock_sleep(100 * NS_PER_MS);
}

static void join_without_time(void)
{
    take_over_the_clock();
    join();
}

static void survive(uint64_t ms)
{
    settle();
    let_pass(ms);
    fputs(SURVIVED "\n", stderr);
}

static _Noreturn void let_all_time_pass(void)
{
    for (;;)
        let_pass(MINUTE_MS);
}

static void expect_ended(const char *words)
{
    ck_assert_int_eq(await_first(), EXIT_COLLECTIVE_FAILED);
    expect_said(words, 1);
    expect_said("; exiting with status 76\n", 1);
}

static void expect_spared(void)
{
    ck_assert_int_eq(await_first(), 0);
    expect_said(SURVIVED, 1);
    expect_said("concordia:", 0);
}

static void hang(void)
{
    for (;;)
        pause();
}

/* cuMemFree waits for the collective with the driver's lock, so no query could get through. */
static void stick_with_every_lock(void)
{
    atexit(hang);
    open_own_store();
    join();
    all_reduce();
    flockfile(stderr);
    cuMemFree(rank.word);
}

START_TEST(a_stuck_collective_ends_the_rank_whatever_it_holds)
{
    char line[200];
    setenv("CONCORDIA_NCCL_MS", "200", 1);
    start_ranks(stick_with_every_lock, join_and_idle);
    expect_ended("has stood still");
    snprintf(
        line, sizeof line,
        "concordia: NCCL communicator %llu, rank 0 of 2: operation 1 (ncclAllReduce) has stood "
        "still for 200 ms (CONCORDIA_NCCL_MS); exiting with status 76\n",
        (unsigned long long)counter_of(0, COUNTER_NCCL_ID));
    expect_said(line, 1);
    expect_said(NULL, 1);
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_STARTED), 1);
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_COMPLETED), 0);
}
END_TEST

static void reduce_once_and_idle(void)
{
    join_without_time();
    all_reduce();
    hang();
}

static void stick_at_the_second(void)
{
    join_without_time();
    all_reduce();
    ck_assert_uint_eq(read_word(), 3);
    all_reduce();
}

static void wait_out_the_default(void)
{
    stick_at_the_second();
    survive(10 * MINUTE_MS);
    let_all_time_pass();
}

START_TEST(the_default_is_ten_minutes)
{
    start_ranks(wait_out_the_default, reduce_once_and_idle);
    expect_ended("operation 2 (ncclAllReduce) has stood still for 600000 ms");
    expect_said(SURVIVED, 1);
}
END_TEST

static void be_seen_waiting_once(void)
{
    stick_at_the_second();
    survive(TICK_MS);
    let_all_time_pass();
}

START_TEST(one_sight_of_an_operation_is_no_proof_that_it_stands_still)
{
    setenv("CONCORDIA_NCCL_MS", "49", 1);
    start_ranks(be_seen_waiting_once, reduce_once_and_idle);
    expect_ended("operation 2 (ncclAllReduce) has stood still");
    expect_said(SURVIVED, 1);
}
END_TEST

static void wait_at_the_first(void)
{
    join_without_time();
    all_reduce();
    survive(11 * MINUTE_MS);
}

static void wait_for_the_leader(void)
{
    void *word = (void *)rank.word;
    join_without_time();
    all_reduce();
    read_word();
    NCCL(ncclBroadcast(word, word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    survive(11 * MINUTE_MS);
}

static void keep_own_watch(void)
{
    stick_at_the_second();
    settle();
    for (int minute = 0; minute < 11; minute++) {
        NCCL(async_error());
        let_pass(MINUTE_MS);
    }
    survive(0);
}

static void wait_with_the_watchdog_off(void)
{
    setenv("CONCORDIA_NCCL_MS", "off", 1);
    stick_at_the_second();
    survive(11 * MINUTE_MS);
}

/* The collective behind it has not begun to wait. */
static void idle_in_a_receive(void)
{
    setenv("CONCORDIA_NCCL_MS", "100", 1);
    join_without_time();
    NCCL(ncclRecv((void *)rank.word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    all_reduce();
    survive(MINUTE_MS);
}

static void abort_when_stuck(void)
{
    setenv("CONCORDIA_NCCL_MS", "1000", 1);
    concordia_store *store = open_own_store();
    join_without_time();
    all_reduce();
    let_pass(900);
    NCCL(ncclCommAbort(rank.comm));
    CU(cuStreamSynchronize(gpu.stream));
    survive(MINUTE_MS);
    ck_assert_uint_eq(counter(store, "nccl_completed"), 0);
}

static void hold_a_group_open(void)
{
    setenv("CONCORDIA_NCCL_MS", "100", 1);
    join_without_time();
    NCCL(ncclGroupStart());
    all_reduce();
    survive(MINUTE_MS);
}

static const struct {
    void (*first)(void), (*second)(void);
} innocent_waits[] = {
    {wait_at_the_first, join_and_idle},     {wait_for_the_leader, reduce_once_and_idle},
    {keep_own_watch, reduce_once_and_idle}, {wait_with_the_watchdog_off, reduce_once_and_idle},
    {idle_in_a_receive, join_and_idle},     {abort_when_stuck, join_and_idle},
    {hold_a_group_open, join_and_idle},
};

START_TEST(an_innocent_wait_is_left_alone)
{
    start_ranks(innocent_waits[_i].first, innocent_waits[_i].second);
    expect_spared();
}
END_TEST

static void exchange_with_nobody(void)
{
    join();
    NCCL(ncclGroupStart());
    NCCL(ncclRecv((void *)(rank.word + CARD), 1, ncclUint32, 1, rank.comm, gpu.stream));
    NCCL(ncclSend((void *)rank.word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    NCCL(ncclGroupEnd());
    ncclCommDestroy(rank.comm);
}

START_TEST(a_chosen_timeout_covers_an_exchange_and_a_destruction_that_waits_for_it)
{
    setenv("CONCORDIA_NCCL_MS", "100", 1);
    start_ranks(exchange_with_nobody, join_and_idle);
    expect_ended("operation 1 (ncclRecv) has stood still for 100 ms");
}
END_TEST

static void wait_with_a_bad_setting(void)
{
    stick_at_the_second();
    survive(11 * MINUTE_MS);
}

START_TEST(a_bad_timeout_ends_nobody)
{
    setenv("CONCORDIA_NCCL_MS", "0", 1);
    start_ranks(wait_with_a_bad_setting, reduce_once_and_idle);
    ck_assert_int_eq(await_first(), 0);
    expect_said("not watched: CONCORDIA_NCCL_MS is \"0\", but must be milliseconds", 2);
}
END_TEST

static void wait_with_a_store(void)
{
    open_own_store();
    join_without_time();
    all_reduce();
    tell(0);
    await_word(2);
    survive(5000);
    tell(3);
    await_word(4);
    let_all_time_pass();
}

static void idle_with_a_store(void)
{
    open_own_store();
    join();
    tell(1);
    hang();
}

/* The waiting rank never comes to rest, so its pause stands without an answer. */
static void ask_for_pause(int number, bool paused)
{
    enum pause_state state;
    do
        store_ask_for_pause(rank.stores[number], paused, 60000, clock_deadline(100), &state);
    while (pause_is_in_force(state) != paused);
}

START_TEST(time_stands_while_the_rank_or_its_peer_is_paused)
{
    setenv("CONCORDIA_NCCL_MS", "1000", 1);
    start_ranks(wait_with_a_store, idle_with_a_store);
    await_word(0);
    await_word(1);
    ask_for_pause(_i, true);
    tell(2);
    await_word(3);
    ask_for_pause(_i, false);
    tell(4);
    expect_ended("has stood still");
    expect_said(SURVIVED, 1);
}
END_TEST

static void stop_for_longer_than_the_timeout(void)
{
    join_without_time();
    all_reduce();
    settle();
    let_pass(50);
    raise(SIGSTOP);
    survive(50);
}

START_TEST(time_stands_while_the_rank_is_stopped)
{
    setenv("CONCORDIA_NCCL_MS", "200", 1);
    start_ranks(stop_for_longer_than_the_timeout, join_and_idle);
    ck_assert_int_eq(waitpid(rank.processes[0], NULL, WUNTRACED), rank.processes[0]);
    clock_sleep(400 * NS_PER_MS);
    kill(rank.processes[0], SIGCONT);
    expect_spared();
}
END_TEST

/* ---- Errors, which only softgpu's NCCL gives on request ---- */

static void meet_an_error(void)
{
    setenv("SOFTGPU_NCCL_FAULT", "error:1", 1);
    join_without_time();
    all_reduce();
}

static void ignore_an_error(void)
{
    meet_an_error();
    survive(900);
    let_pass(300);
}

START_TEST(an_error_that_the_program_ignores_ends_it_within_a_second_or_so)
{
    start_ranks(ignore_an_error, join_and_idle);
    expect_ended(
        "rank 0 of 2: operation 1 (ncclAllReduce) met asynchronous error 2: a system call");
    expect_said(SURVIVED, 1);
}
END_TEST

static void handle_an_error(void)
{
    meet_an_error();
    ck_assert_int_eq(async_error(), ncclSystemError);
    let_pass(9 * MINUTE_MS);
    NCCL(ncclCommAbort(rank.comm));
    survive(2 * MINUTE_MS);
}

START_TEST(a_program_that_looks_for_errors_has_time_to_handle_them)
{
    start_ranks(handle_an_error, join_and_idle);
    expect_spared();
}
END_TEST

static void see_an_error_and_hang(void)
{
    meet_an_error();
    ck_assert_int_eq(async_error(), ncclSystemError);
    let_pass(11 * MINUTE_MS);
}

START_TEST(but_not_for_ever)
{
    start_ranks(see_an_error_and_hang, join_and_idle);
    expect_ended("met asynchronous error 2");
}
END_TEST

static void take_long_to_leave(void)
{
    survive(MINUTE_MS);
    _exit(0);
}

static void leave_with_an_error(void)
{
    atexit(take_long_to_leave);
    meet_an_error();
    exit(0);
}

START_TEST(an_error_does_not_turn_an_exit_into_a_failure)
{
    start_ranks(leave_with_an_error, join_and_idle);
    expect_spared();
}
END_TEST

static void reduce_once_and_die(void)
{
    join_without_time();
    all_reduce();
    read_word();
    await_word(0);
    raise(SIGKILL);
}

static void outlive_the_peer(void)
{
    join_without_time();
    all_reduce();
    read_word();
    tell(0);
    await_word(1);
    survive(11 * MINUTE_MS);
    NCCL(ncclRecv((void *)rank.word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    let_pass(2000);
}

static void replay_a_graph_without_the_peer(void)
{
    CUgraph graph;
    CUgraphExec exec;
    join_without_time();
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    all_reduce();
    CU(cuStreamEndCapture(gpu.stream, &graph));
    CU(cuGraphInstantiateWithFlags(&exec, graph, 0));
    CU(cuGraphLaunch(exec, gpu.stream));
    read_word();
    survive(MINUTE_MS);
    tell(0);
    await_word(1);
    CU(cuGraphLaunch(exec, gpu.stream));
    let_pass(2000);
}

START_TEST(a_lost_peer_ends_a_rank_only_when_it_is_needed)
{
    start_ranks(_i ? replay_a_graph_without_the_peer : outlive_the_peer, reduce_once_and_die);
    ck_assert_int_eq(reap(rank.processes[1]), -SIGKILL);
    tell(1);
    ck_assert_int_eq(reap(rank.processes[0]), EXIT_COLLECTIVE_FAILED);
    expect_said(SURVIVED, 1);
    expect_said(_i ? "operation 1 (ncclAllReduce) met asynchronous error 6"
                   : "operation 2 (ncclRecv) met asynchronous error 6",
                1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("NCCL's watchdog");
    TCase *waits = test_case(suite, "waits"), *errors = test_case(suite, "errors");
    tcase_add_test(waits, a_stuck_collective_ends_the_rank_whatever_it_holds);
    tcase_add_test(waits, the_default_is_ten_minutes);
    tcase_add_test(waits, one_sight_of_an_operation_is_no_proof_that_it_stands_still);
    tcase_add_loop_test(waits, an_innocent_wait_is_left_alone, 0, COUNT_OF(innocent_waits));
    tcase_add_test(waits, a_chosen_timeout_covers_an_exchange_and_a_destruction_that_waits_for_it);
    tcase_add_test(waits, a_bad_timeout_ends_nobody);
    tcase_add_loop_test(waits, time_stands_while_the_rank_or_its_peer_is_paused, 0, 2);
    tcase_add_test(waits, time_stands_while_the_rank_is_stopped);
    tcase_add_test(errors, an_error_that_the_program_ignores_ends_it_within_a_second_or_so);
    tcase_add_test(errors, a_program_that_looks_for_errors_has_time_to_handle_them);
    tcase_add_test(errors, but_not_for_ever);
    tcase_add_test(errors, an_error_does_not_turn_an_exit_into_a_failure);
    tcase_add_loop_test(errors, a_lost_peer_ends_a_rank_only_when_it_is_needed, 0, 2);
    return suite;
}
