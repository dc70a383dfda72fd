/* ckptctl run --standby: when it takes over, and what it refuses. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tests/ckptctl/harness.h"

#define WALKER BUILD_ROOT "/tests/group/walker"
#define RUN CKPTCTL, "run", "--standby", "--store", scratch_path("store")

/* So that a busy machine is not taken for a stopped process. */
#define PATIENT "--heartbeat=60"

/* Its messages go to a file that the test can follow. */
#define LOGGED "sh", "-c", "exec \"$@\" 2>>\"$0\"", scratch_path("log")

static const char *log_text(void)
{
    return file_text(scratch_path("log"));
}

static int count_of(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static pid_t await_standby(int number)
{
    static const char ready[] = "a standby is ready, as process ";
    while (count_of(log_text(), ready) < number)
        clock_sleep(NS_PER_MS);
    const char *at = log_text();
    while (number-- > 0)
        at = strstr(at, ready) + strlen(ready);
    return (pid_t)strtol(at, NULL, 10);
}

static struct store_activity look_at(const char *store)
{
    struct store_activity activity;
    ck_assert_int_eq(store_peek(scratch_path(store), &activity), CONCORDIA_OK);
    return activity;
}

static const struct result *let_finish(pid_t run)
{
    fclose(fopen(scratch_path("stop"), "w"));
    return command_finish(run);
}

static bool is_gone(pid_t id)
{
    return kill(id, 0) != 0 && errno == ESRCH;
}

START_TEST(it_takes_over_from_a_writer_that_dies_or_stops_and_is_replaced)
{
    static const int signals[] = {SIGKILL, SIGSTOP, SIGSEGV};
    setenv("ASAN_OPTIONS", "handle_segv=0", 1);
    pid_t run = command_start(WORDS(LOGGED, RUN, "--restarts=4", WALKER, scratch_path("stop")));
    pid_t standby = await_standby(1);
    for (int i = 0; i < (int)COUNT_OF(signals); i++) {
        pid_t writer = look_at("store").writer_pid, heir = standby;
        kill(writer, signals[i]);
        standby = await_standby(i + 2);
        ck_assert(is_gone(writer));
        ck_assert_int_eq(look_at("store").writer_pid, heir);
    }
    const struct result *result = let_finish(run);
    assert_code(result, 0);
    ck_assert_int_eq(count_of(result->out, "from "), 4);
    ck_assert_int_eq(count_of(result->out, "from 0\n"), 1);
    ck_assert_int_eq(count_of(result->out, "right\n"), 1);
    assert_contains(log_text(), "has had no heartbeat for 500 ms");
    ck_assert(is_gone(standby));
    assert_code(ckptctl("verify", scratch_path("store")), 0);
}
END_TEST

START_TEST(a_standby_that_dies_or_stops_is_replaced_and_the_writer_left_alone)
{
    pid_t run = command_start(WORDS(LOGGED, RUN, "--heartbeat=2", WALKER, scratch_path("stop")));
    pid_t standby = await_standby(1);
    kill(standby, _i ? SIGSTOP : SIGKILL);
    await_standby(2);
    ck_assert(is_gone(standby));
    const struct result *result = let_finish(run);
    assert_code(result, 0);
    ck_assert_str_eq(result->out, "from 0\nright\n");
}
END_TEST

START_TEST(it_stays_out_when_the_run_is_stopped)
{
    pid_t run = command_start(WORDS(LOGGED, RUN, PATIENT, WALKER, scratch_path("stop")));
    pid_t standby = await_standby(1);
    kill(run, SIGTERM);
    const struct result *result = command_finish(run);
    assert_code(result, 128 + SIGTERM);
    ck_assert_str_eq(result->out, "from 0\n");
    ck_assert(is_gone(standby));
}
END_TEST

START_TEST(the_last_life_has_none_and_may_stop_for_a_while)
{
    pid_t run = command_start(WORDS(LOGGED, RUN, "--restarts=1", WALKER, scratch_path("stop")));
    pid_t heir = await_standby(1);
    kill(look_at("store").writer_pid, SIGKILL);
    while (look_at("store").writer_pid != heir)
        clock_sleep(NS_PER_MS);
    clock_sleep(200 * NS_PER_MS);
    kill(heir, SIGSTOP);
    clock_sleep(800 * NS_PER_MS);
    kill(heir, SIGCONT);
    assert_code(let_finish(run), 0);
    ck_assert_int_eq(count_of(log_text(), "is ready"), 1);
}
END_TEST

START_TEST(one_that_stops_before_it_is_ready_is_replaced)
{
    static const char script[] = "if [ -e \"$CONCORDIA_STORE\" ] && mkdir \"$1.once\"; then kill "
                                 "-STOP $$; fi; exec \"$0\" \"$1\"";
    pid_t run = command_start(WORDS(LOGGED, RUN, "sh", "-c", script, WALKER, scratch_path("stop")));
    await_standby(1);
    rmdir(scratch_path("stop.once"));
    assert_contains(log_text(), "the standby's heartbeat has stopped");
    assert_code(let_finish(run), 0);
}
END_TEST

START_TEST(a_script_goes_on_only_when_its_program_has_finished)
{
    pid_t run = command_start(WORDS(LOGGED, RUN, "sh", "-c", "\"$0\" \"$1\" >&2; echo after",
                                    WALKER, scratch_path("stop")));
    await_standby(1);
    kill(look_at("store").writer_pid, SIGSTOP);
    await_standby(2);
    ck_assert_int_eq(rename(scratch_path("store"), scratch_path("moved")), 0);
    await_text(scratch_path("log"), "the standby has left");
    ck_assert_str_eq(let_finish(run)->out, "after\n");
}
END_TEST

/* As Ctrl-Z does. */
START_TEST(stopping_the_supervisor_too_is_no_failure)
{
    pid_t run = command_start(WORDS(LOGGED, RUN, "--heartbeat=1", WALKER, scratch_path("stop")));
    pid_t all[] = {run, await_standby(1), look_at("store").writer_pid};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        kill(all[i], SIGSTOP);
    clock_sleep(1200 * NS_PER_MS);
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        kill(all[i], SIGCONT);
        clock_sleep(20 * NS_PER_MS);
    }
    ck_assert_str_eq(let_finish(run)->out, "from 0\nright\n");
}
END_TEST

START_TEST(a_stopped_writer_is_found_behind_a_wrapper_in_another_session)
{
    pid_t run = command_start(
        WORDS(LOGGED, RUN, "setsid", "--fork", "--wait", WALKER, scratch_path("stop")));
    await_standby(1);
    pid_t writer = look_at("store").writer_pid;
    kill(writer, SIGSTOP);
    await_standby(2);
    ck_assert(is_gone(writer));
    ck_assert_uint_eq(look_at("store").counters[COUNTER_TOOK_OVER], 1);
    assert_contains(let_finish(run)->out, "right\n");
}
END_TEST

START_TEST(writer_and_standby_trade_gpus)
{
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    pid_t run = command_start(WORDS(LOGGED, RUN, PATIENT, "--standby-gpus=2,3", "sh", "-c",
                                    "echo on $CUDA_VISIBLE_DEVICES; exec \"$0\" \"$1\" >&2", WALKER,
                                    scratch_path("stop")));
    for (int number = 1; number <= 2; number++) {
        await_standby(number);
        kill(look_at("store").writer_pid, SIGKILL);
    }
    await_standby(3);
    ck_assert_str_eq(let_finish(run)->out, "on 0\non 2,3\non 0\non 2,3\n");
}
END_TEST

START_TEST(when_one_rank_is_replaced_all_are)
{
    static const char launch[] = "export WORLD_SIZE=2; RANK=1 \"$@\" & RANK=0 \"$@\" && wait $!";
    pid_t run = command_start(
        WORDS(LOGGED, "sh", "-c", launch, "sh", RUN, PATIENT, WALKER, scratch_path("stop")));
    await_standby(2);
    kill(look_at("store/rank-1").writer_pid, SIGKILL);
    await_standby(4);
    struct store_activity ranks[] = {look_at("store/rank-0"), look_at("store/rank-1")};
    ck_assert(ranks[0].counters[COUNTER_TOOK_OVER] && ranks[1].counters[COUNTER_TOOK_OVER]);
    ck_assert_uint_gt(ranks[0].counters[COUNTER_OPENED_STEP], 0);
    ck_assert_uint_eq(ranks[0].counters[COUNTER_OPENED_STEP],
                      ranks[1].counters[COUNTER_OPENED_STEP]);
    const struct result *result = let_finish(run);
    assert_code(result, 0);
    ck_assert_int_eq(count_of(result->out, "right\n"), 2);
    assert_contains(log_text(), "rank 1 has started again, and so must rank 0");
}
END_TEST

START_TEST(a_program_with_no_store_runs_once)
{
    const struct result *result = command(RUN, "sh", "-c", "echo life; sleep 1.3");
    assert_code(result, 0);
    ck_assert_str_eq(result->out, "life\n");
    assert_contains(result->err, "sh had no standby");
}
END_TEST

START_TEST(a_program_that_is_logged_automatically_is_told)
{
    setenv("CONCORDIA_AUTO", "1", 1);
    const struct result *result =
        command(RUN, "--softgpu", "--every=1", "--size=32M",
                BUILD_ROOT "/examples/llm/concordia-llm", "--no-checkpoint", "--tokens=16");
    assert_code(result, 0);
    assert_contains(result->err, "concordia-llm has no standby, since it uses neither");
    ck_assert_int_eq(count_of(result->err, "device:"), 1);
}
END_TEST

START_TEST(servers_and_mistakes_are_refused_by_name)
{
    const struct result *result = command(RUN, "llama-server", "-m", "model.gguf");
    assert_code(result, 2);
    assert_contains(result->err, "llama-server cannot have a standby");
    assert_contains(command(RUN, "vllm", "serve", "model")->err, "vLLM cannot have a standby");
    assert_contains(ckptctl("run", "--heartbeat=1", "true")->err, "are for --standby");
    assert_contains(command(RUN, "--heartbeat=0.01", "true")->err, "0.1 seconds or more");
    assert_contains(command(RUN, "--restarts=0", "true")->err, "--restarts of 1 or more");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("supervising");
    TCase *tests = test_case(suite, "supervising");
    tcase_add_test(tests, it_takes_over_from_a_writer_that_dies_or_stops_and_is_replaced);
    tcase_add_loop_test(tests, a_standby_that_dies_or_stops_is_replaced_and_the_writer_left_alone,
                        0, 2);
    tcase_add_test(tests, it_stays_out_when_the_run_is_stopped);
    tcase_add_test(tests, the_last_life_has_none_and_may_stop_for_a_while);
    tcase_add_test(tests, one_that_stops_before_it_is_ready_is_replaced);
    tcase_add_test(tests, a_script_goes_on_only_when_its_program_has_finished);
    tcase_add_test(tests, stopping_the_supervisor_too_is_no_failure);
    tcase_add_test(tests, a_stopped_writer_is_found_behind_a_wrapper_in_another_session);
    tcase_add_test(tests, writer_and_standby_trade_gpus);
    tcase_add_test(tests, when_one_rank_is_replaced_all_are);
    tcase_add_test(tests, a_program_with_no_store_runs_once);
    tcase_add_test(tests, a_program_that_is_logged_automatically_is_told);
    tcase_add_test(tests, servers_and_mistakes_are_refused_by_name);
    return suite;
}
