/* ckptctl pause, resume and status, on this very program. */
#include <signal.h>
#include <unistd.h>

#include "api/handle.h"
#include "tests/ckptctl/harness.h"
#include "tests/trace/harness.h"

static json_t *report(const char *command)
{
    const struct result *result = ckptctl(command, "--json", scratch_path(STORE));
    assert_code(result, 0);
    return parse_report(result);
}

START_TEST(status_shows_the_interval_and_why_a_commit_was_hashed)
{
    CUdeviceptr managed;
    setenv("CONCORDIA_EVERY", "1", 1);
    gpu_start();
    CUdeviceptr memory = zeros(4);
    ck_assert(json_is_null(field(report("status"), "automatic.interval_seconds")));
    ck_assert(json_is_null(field(report("status"), "opaque_reason")));
    CU(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
    launch(kernel("hidden"), NULL, memory, 1);
    CU(cuCtxSynchronize());

    json_t *status = report("status");
    ck_assert(json_number_value(field(status, "automatic.interval_seconds")) > 0);
    double overhead = json_number_value(field(status, "automatic.overhead"));
    ck_assert(overhead > 0 && overhead <= 1);
    assert_contains(text_field(status, "opaque_reason"), "the kernel hidden");
    const struct result *result = ckptctl("status", scratch_path(STORE));
    assert_contains(result->out, "between the last two commits");
    assert_contains(result->out, "unprotected    1.0 MiB");
    assert_contains(result->out, "0 of 1 commit; the last to be hashed instead: the kernel hidden");
}
END_TEST

START_TEST(a_pause_commits_and_both_commands_can_be_repeated)
{
    setenv("CONCORDIA_EVERY", "1000", 1);
    gpu_start();
    poke(zeros(4), 1);
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(count_field(report("pause"), "sealed_epoch"), 2);
        ck_assert_str_eq(text_field(report("status"), "writer.state"), "committed");
    }
    for (int round = 0; round < 2; round++)
        ck_assert_str_eq(text_field(report("resume"), "state"), "running");
    CU(cuCtxSynchronize());
}
END_TEST

START_TEST(a_pause_ends_with_its_writer)
{
    int ready[2];
    ck_assert_int_eq(pipe(ready), 0);
    pid_t writer = fork();
    if (writer == 0) {
        gpu_start();
        zeros(4);
        close(ready[1]);
        pause();
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &(char){0}, 1), 0);
    report("pause");
    kill(writer, SIGKILL);
    reap(writer);
    const struct result *result = ckptctl("resume", scratch_path(STORE));
    assert_code(result, 1);
    assert_contains(result->err, "no program is writing");

    concordia_store *store;
    struct concordia_options options = store_options(STORE, 0, 0);
    options.identity = AUTOMATIC_IDENTITY;
    OK(concordia_open(&options, &store));
    ck_assert_uint_eq(store_pause_request(store->checkpoint.store).serial % 2, 0);
    result = ckptctl("pause", scratch_path(STORE));
    assert_code(result, 1);
    assert_contains(result->err, "must use CUDA under the preload library");
    OK(concordia_close(store));
    assert_code(ckptctl("pause", scratch_path("nothing")), 3);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("commands");
    TCase *tests = test_case(suite, "commands");
    tcase_add_test(tests, status_shows_the_interval_and_why_a_commit_was_hashed);
    tcase_add_test(tests, a_pause_commits_and_both_commands_can_be_repeated);
    tcase_add_test(tests, a_pause_ends_with_its_writer);
    return suite;
}
