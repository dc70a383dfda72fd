/* The demo and its download, with no network. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/ckptctl/harness.h"

#define FETCH SOURCE_ROOT "/tools/fetch/model.sh"

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

START_TEST(offline_the_demo_says_so_and_uses_the_tiny_model)
{
    /* A build folder of its own, which holds no model. */
    assert_code(command("sh", "-c", "mkdir \"$0\" && ln -s \"$1/tools\" \"$1/examples\" \"$0\"",
                        scratch_path("a build"), BUILD_ROOT),
                0);
    setenv("HF_HUB_OFFLINE", "1", 1);
    const struct result *result = command(SOURCE_ROOT "/tools/demo.sh", scratch_path("a build"));
    assert_code(result, 0);
    assert_contains(result->err, "HF_HUB_OFFLINE is set");
    assert_contains(result->out, "random weights");
    assert_contains(result->out, "these times are not a GPU's");
    ck_assert_int_eq(occurrences(result->out, "<< SIGKILL, "), 2);
    assert_contains(result->out, "PASS: after 2 faults the output is identical");
    assert_contains(result->out, "Each token cost");
    ck_assert_ptr_null(strchr(result->out, '\033'));
}
END_TEST

static const struct result *fetch_from_folder(void)
{
    char endpoint[256];
    snprintf(endpoint, sizeof endpoint, "file://%s/", scratch_path("mirror"));
    setenv("HF_ENDPOINT", endpoint, 1);
    unsetenv("HF_HUB_OFFLINE");
    return command(FETCH, scratch_path("model"));
}

START_TEST(a_failed_or_wrong_download_leaves_no_model)
{
    if (command("curl", "--version")->code != 0) {
        test_skip("curl is not installed");
        return;
    }
    const struct result *result = fetch_from_folder();
    assert_code(result, 1);
    assert_contains(result->err, "the download of config.json failed");

    assert_code(command("sh", "-c",
                        "eval \"$(grep -E '^(model|revision)=' \"$1\")\"; set -- "
                        "\"$0/$model/resolve/$revision\"\n"
                        "mkdir -p \"$1\" && echo {} >\"$1/config.json\"",
                        scratch_path("mirror"), FETCH),
                0);
    result = fetch_from_folder();
    assert_code(result, 1);
    assert_contains(result->err, "config.json does not have the expected checksum");
    ck_assert_int_ne(access(scratch_path("model"), F_OK), 0);
}
END_TEST

START_TEST(a_folder_that_holds_something_else_is_left_alone)
{
    assert_code(
        command("sh", "-c", "mkdir \"$0\" && echo mine >\"$0/config.json\"", scratch_path("model")),
        0);
    const struct result *result = fetch_from_folder();
    assert_code(result, 1);
    assert_contains(result->err, "holds something else");
    ck_assert_str_eq(file_text(scratch_path("model/config.json")), "mine\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("demo");
    TCase *tests = test_case(suite, "demo");
    tcase_add_test(tests, offline_the_demo_says_so_and_uses_the_tiny_model);
    tcase_add_test(tests, a_failed_or_wrong_download_leaves_no_model);
    tcase_add_test(tests, a_folder_that_holds_something_else_is_left_alone);
    return suite;
}
