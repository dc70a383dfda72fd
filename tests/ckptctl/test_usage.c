/* Command lines, right and wrong, and the manual's agreement with them. */
#include <glob.h>
#include <stdio.h>

#include "base/build_config.h"
#include "base/util.h"
#include "store/counters.h"
#include "tests/ckptctl/harness.h"

/* Its pages, as one text. */
static const char *manual(void)
{
    static char text[16 * CAPTURED_MAX];
    glob_t pages;
    ck_assert_int_eq(glob(SOURCE_ROOT "/docs/*.md", 0, NULL, &pages), 0);
    for (size_t i = 0, length = 0; i < pages.gl_pathc; i++) {
        length += snprintf(text + length, sizeof text - length, "%s", file_text(pages.gl_pathv[i]));
        ck_assert_uint_lt(length, sizeof text);
    }
    globfree(&pages);
    return text;
}

static const char *const commands[] = {"run",     "drill",  "status",  "ls",      "log",   "verify",
                                       "dump",    "rm",     "compact", "metrics", "pause", "resume",
                                       "kernels", "doctor", "bench",   "push",    "pull"};

START_TEST(prints_its_version)
{
    const struct result *result = ckptctl("--version");
    assert_code(result, 0);
    ck_assert_str_eq(result->out, "ckptctl " CONCORDIA_VERSION "\n");
}
END_TEST

START_TEST(every_command_has_help_whose_options_are_in_the_manual)
{
    assert_contains(ckptctl("--help")->out, commands[_i]);
    const struct result *result = ckptctl(commands[_i], "--help");
    assert_code(result, 0);
    assert_contains(result->out, "\n  --help");
    for (const char *line = result->out; (line = strstr(line, "\n  --")); line++) {
        char option[32];
        ck_assert_int_eq(sscanf(line, "%31s", option), 1);
        assert_contains(manual(), option);
    }
}
END_TEST

START_TEST(the_manual_has_every_counter_and_variable)
{
#define X(id, name, meaning) assert_contains(manual(), "`" name "`");
    STORE_COUNTERS(X)
#undef X
    char *settings = strdup(file_text(SOURCE_ROOT "/base/settings.h"));
    int variables = 0;
    for (const char *at = settings; (at = strstr(at, "/* CONCORDIA_")); at++, variables++) {
        char name[32];
        ck_assert_int_eq(sscanf(at, "/* %31[A-Z_]", name), 1);
        assert_contains(manual(), name);
    }
    ck_assert_int_ge(variables, 10);
    free(settings);
}
END_TEST

static const struct {
    const char *argv[8];
    const char *message;
} mistakes[] = {
    {{CKPTCTL}, "Usage: ckptctl"},
    {{CKPTCTL, "dril"}, "there is no command \"dril\""},
    {{CKPTCTL, "\033[2J"}, "\"\\x1b[2J\""},
    {{CKPTCTL, "run"}, "run needs a command"},
    {{CKPTCTL, "run", "--restart", "1", "true"}, "run has no option --restart"},
    {{CKPTCTL, "run", "--restarts", "-1", "true"}, "--restarts is \"-1\", but must be a whole"},
    {{CKPTCTL, "run", "--store", "--", "true"}, "--store needs a value"},
    {{CKPTCTL, "run", "--store=", "true"}, "must be a path"},
    {{CKPTCTL, "run", "--size", "4", "true"}, "must be a size of 1M or more"},
    {{CKPTCTL, "run", "--stall-timeout", "nan", "true"}, "must be seconds"},
    {{CKPTCTL, "run", "--stall-timeout", "5m", "true"}, "must be seconds"},
    {{CKPTCTL, "run", "--softgpu=no", "true"}, "without a value"},
    {{"env", "CONCORDIA_SIZE=big", CKPTCTL, "run", "true"}, "CONCORDIA_SIZE is \"big\""},
    {{CKPTCTL, "run", "--every", "0", "true"}, "1 or more"},
    {{"env", "CONCORDIA_BUDGET=lots", CKPTCTL, "run", "true"}, "CONCORDIA_BUDGET is \"lots\""},
    {{CKPTCTL, "kernels"}, "kernels needs the path of a file"},
    {{CKPTCTL, "kernels", "--arch", "hopper", "a"}, "such as sm_90"},
    {{CKPTCTL, "pause"}, "pause needs the path of a store"},
    {{CKPTCTL, "pause", "--now", "--grace", "5", "a"}, "--now cannot go with --grace"},
    {{CKPTCTL, "drill", "--kills"}, "--kills needs a value"},
    {{CKPTCTL, "drill", "--kills", "0"}, "at least 1"},
    {{CKPTCTL, "drill", "--seed", "9223372036854775808"}, "--seed is"},
    {{CKPTCTL, "drill", "--fault", "meteor"}, "device-error or hang"},
    {{CKPTCTL, "drill", "--show", "--json"}, "both need standard output"},
    {{CKPTCTL, "status"}, "status needs the path of a store"},
    {{CKPTCTL, "status", "a", "b"}, "unexpected argument \"b\""},
    {{CKPTCTL, "status", "--count", "1", "a"}, "are for --watch"},
    {{CKPTCTL, "ls", "--epoch", "0", "a"}, "--epoch is \"0\""},
    {{CKPTCTL, "rm", "a"}, "and the name of an object"},
    {{CKPTCTL, "dump", "a", "b", "c"}, "unexpected argument \"c\""},
    {{CKPTCTL, "dump", "--dtype", "complex", "a", "b"}, "or bfloat16"},
    {{CKPTCTL, "dump", "--shape", "-1,-1", "a", "b"}, "of which one may be -1"},
    {{"env", "CONCORDIA_HOLD_MS=long", CKPTCTL, "compact", "a"}, "CONCORDIA_HOLD_MS is \"long\""},
    {{"env", "CONCORDIA_SIZE=4k", CKPTCTL, "run", "true"}, "CONCORDIA_SIZE is \"4k\""},
    {{CKPTCTL, "bench", "--only", "gpu"}, "churn or open"},
    {{CKPTCTL, "push", "a"}, "one store, and one URL"},
    {{CKPTCTL, "push", "--interval", "1", "a", "b"}, "is for --follow"},
    {{CKPTCTL, "pull", "a", "b"}, "s3://BUCKET/PREFIX"},
    {{CKPTCTL, "doctor", "who"}, "unexpected argument \"who\""},
};

START_TEST(a_mistake_is_named_and_exits_with_2)
{
    const struct result *result = command_finish(command_start(mistakes[_i].argv));
    assert_code(result, 2);
    assert_contains(result->err, mistakes[_i].message);
    ck_assert_str_eq(result->out, "");
}
END_TEST

START_TEST(output_that_cannot_be_written_is_a_failure)
{
    const struct result *result = command("sh", "-c", "\"$0\" --version >/dev/full", CKPTCTL);
    assert_code(result, 1);
    assert_contains(result->err, "cannot write to standard output");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("usage");
    TCase *tests = test_case(suite, "usage");
    tcase_add_test(tests, prints_its_version);
    tcase_add_loop_test(tests, every_command_has_help_whose_options_are_in_the_manual, 0,
                        COUNT_OF(commands));
    tcase_add_test(tests, the_manual_has_every_counter_and_variable);
    tcase_add_loop_test(tests, a_mistake_is_named_and_exits_with_2, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, output_that_cannot_be_written_is_a_failure);
    return suite;
}
