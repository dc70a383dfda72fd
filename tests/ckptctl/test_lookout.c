/* ckptctl run: servers that a script starts. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/harness.h"

#define RUN CKPTCTL, "run", "--store=store", "--"
#define ADVICE "`ckptctl run --` inside the script"
#define CONNECTOR "{\"kv_connector\":\"ConcordiaConnector\"}"

/* The test's own folder, where these programs all idle. */
static void enter_folder(void)
{
    static const char *const programs[] = {"llama-server", "vllm",   "python3",      "ollama",
                                           "tritonserver", "client", "trtllm-serve", "lmdeploy"};
    ck_assert_int_eq(mkdir(scratch_path("work"), 0700), 0);
    ck_assert_int_eq(chdir(scratch_path("work")), 0);
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        ck_assert_int_eq(symlink(IDLER, programs[i]), 0);
    setenv("CKPTCTL", CKPTCTL, 1);
    setenv("ERR", scratch_path("err"), 1);
    setenv("OUT", scratch_path("out"), 1);
    setenv("CONNECTOR", CONNECTOR, 1);
}

static int count_in(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static const char *stop_after(pid_t id, const char *message)
{
    await_text(scratch_path("err"), message);
    kill(id, SIGTERM);
    const struct result *result = command_finish(id);
    assert_code(result, 128 + SIGTERM);
    return result->err;
}

/*
 * The end of a script whose `idlers` are all on their way. Two other servers follow in turn, and
 * between their messages every process has been looked at.
 */
#define THEN_A_WHOLE_LOOK(idlers)                                                 \
    "until [ $(wc -c <\"$OUT\") -ge " #idlers " ]; do sleep 0.01; done; "         \
    "./trtllm-serve & until grep -q TensorRT-LLM \"$ERR\"; do sleep 0.01; done; " \
    "./lmdeploy serve & wait"

/* Expects that many messages beside those two. */
static const char *expect_messages(pid_t id, int count)
{
    const char *err = stop_after(id, "LMDeploy is unprotected");
    ck_assert_msg(count_in(err, "is unprotected") == count + 2, "%.2000s", err);
    return err;
}

static pid_t start_script(const char *script)
{
    enter_folder();
    return command_start(WORDS(RUN, "sh", "-c", script));
}

static const struct {
    const char *script, *message;
} unprotected[] = {
    {"exec ./llama-server -m model.gguf", "llama-server is unprotected: it gets its adapter"},
    {"timeout 600 sh -c './llama-server -v; :'; :", "llama-server is unprotected"},
    {"(setsid env -i ./llama-server &); exec ./client", "llama-server is unprotected"},
    {"UNUSED=libconcordia-llama.so ./llama-server", "llama-server is unprotected"},
    {"./python3 bin/vllm serve model", "vLLM is unprotected: it gets its adapter"},
    {"mkdir sub; cd sub; echo 'port: 1' >a.yaml; ../vllm serve --config a.yaml",
     "vLLM is unprotected"},
    {"./python3 -X dev -um sglang.launch_server", "SGLang is unprotected: there is no adapter"},
};

START_TEST(a_server_that_a_script_starts_is_pointed_out)
{
    const char *err = stop_after(start_script(unprotected[_i].script), ADVICE);
    assert_contains(err, unprotected[_i].message);
    ck_assert_int_eq(count_in(err, "\n"), 1);
}
END_TEST

START_TEST(each_server_is_named_once_whatever_its_copies_and_lives)
{
    const char *script = "./llama-server & ./llama-server & "
                         "until grep -q llama-server \"$ERR\"; do sleep 0.01; done; "
                         "until [ $(wc -c <\"$OUT\") -ge 2 ]; do sleep 0.01; done; "
                         "mkdir lived 2>/dev/null && exit 1; " THEN_A_WHOLE_LOOK(4);
    const char *err = expect_messages(start_script(script), 1);
    assert_contains(err, "restart 1 of 3");
}
END_TEST

START_TEST(another_ckptctl_answers_for_its_own_server)
{
    const char *script = "\"$CKPTCTL\" run -- ./ollama serve & " THEN_A_WHOLE_LOOK(1);
    const char *err = expect_messages(start_script(script), 1);
    assert_contains(err, "Ollama is unprotected: there is no adapter for it, and replay cannot "
                         "resume a server. It will be restarted");
}
END_TEST

START_TEST(a_server_answers_for_its_own_children)
{
    const char *script = "ln -sf /bin/sh tritonserver; "
                         "./tritonserver -c './llama-server; :' & " THEN_A_WHOLE_LOOK(1);
    const char *err = expect_messages(start_script(script), 1);
    assert_contains(err, "Triton Inference Server is unprotected");
}
END_TEST

START_TEST(protected_servers_draw_no_message)
{
    const char *script =
        "LD_PRELOAD=libm.so.6:/missing/libconcordia-llama.so ./llama-server & "
        "timeout 600 env LD_PRELOAD=/missing/libconcordia-llama.so ./llama-server & "
        "./vllm serve --kv-transfer-config \"$CONNECTOR\" & "
        "mkdir sub; echo \"kv-transfer-config: $CONNECTOR\" >sub/a.yaml; "
        "(cd sub; exec ../vllm serve --config=a.yaml) & "
        "./vllm serve --config removed.yaml & " THEN_A_WHOLE_LOOK(5);
    expect_messages(start_script(script), 0);
}
END_TEST

START_TEST(nor_do_clients)
{
    const char *script = "./client llama-server & "
                         "timeout 600 ./client llama-server & "
                         "./python3 client.py llama-server & "
                         "./python3 -m client vllm serve & "
                         "./python3 - llama-server & "
                         "./python3 -X & "
                         "./python3 bin/vllm bench serve & "
                         "./vllm serve --help=all & "
                         "./llama-server --list-devices & "
                         "./ollama run serve & " THEN_A_WHOLE_LOOK(10);
    expect_messages(start_script(script), 0);
}
END_TEST

START_TEST(nor_does_a_server_that_ckptctl_inherited)
{
    enter_folder();
    const char *outer = "./llama-server & echo $! >id; exec \"$@\"";
    pid_t id = command_start(WORDS("sh", "-c", outer, "sh", RUN, "sh", "-c", THEN_A_WHOLE_LOOK(1)));
    expect_messages(id, 0);
    ck_assert(is_running("id"));
    kill((pid_t)strtol(file_text("id"), NULL, 10), SIGTERM);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lookout");
    TCase *tests = test_case(suite, "lookout");
    tcase_add_loop_test(tests, a_server_that_a_script_starts_is_pointed_out, 0,
                        COUNT_OF(unprotected));
    tcase_add_test(tests, each_server_is_named_once_whatever_its_copies_and_lives);
    tcase_add_test(tests, another_ckptctl_answers_for_its_own_server);
    tcase_add_test(tests, a_server_answers_for_its_own_children);
    tcase_add_test(tests, protected_servers_draw_no_message);
    tcase_add_test(tests, nor_do_clients);
    tcase_add_test(tests, nor_does_a_server_that_ckptctl_inherited);
    return suite;
}
