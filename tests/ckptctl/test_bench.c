/* ckptctl bench. No speed is demanded here; the GPU kit's test runs every part that has a device.
 */
#include <dirent.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/harness.h"
#include "tools/bench/figures/row.h"

static json_t *report_from(const struct result *result, int code)
{
    assert_code(result, code);
    return parse_report(result);
}

static json_t *row_named(json_t *report, const char *name)
{
    json_t *rows = field(report, "rows"), *row;
    for (size_t i = 0; (row = json_array_get(rows, i)); i++)
        if (strcmp(text_field(row, "name"), name) == 0)
            return row;
    ck_abort_msg("there is no row %s", name);
    return NULL;
}

static json_t *goal_of(json_t *row, size_t index, const char *key)
{
    return field(json_array_get(field(row, "goals"), index), key);
}

static void assert_keys(json_t *object, const char *expected)
{
    char keys[256] = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        snprintf(keys + strlen(keys), sizeof keys - strlen(keys), "%s%s", *keys ? " " : "",
                 json_object_iter_key(at));
    ck_assert_str_eq(keys, expected);
}

START_TEST(pairs_cancel_the_noise_that_they_share)
{
    struct samples measured = {5, {11, 22, 33, 44, 5000}}, baseline = {5, {10, 20, 30, 40, 5}};
    struct figure paired = figure_of_pairs(&measured, &baseline);
    ck_assert_double_eq_tol(paired.ratio, 1.1, 1e-9);
    ck_assert_double_eq_tol(paired.spread, 0, 1e-9);
    ck_assert_double_eq(paired.value, 33);
    ck_assert_double_eq(paired.baseline, 20);

    struct figure apart = figure_of(&measured, &baseline);
    ck_assert_double_eq_tol(apart.ratio, 1.65, 1e-9);
    ck_assert_double_eq_tol(apart.spread, 11.0 / 33, 1e-9);
    ck_assert_double_eq_tol(figure_margin(&apart), 1.58 * 22 / 33 / sqrt(5), 1e-9);
    ck_assert_double_eq(samples_median(&(struct samples){4, {4, 1, 3, 2}}), 2.5);
}
END_TEST

static const struct {
    struct goal goal;
    const char *device;
    enum verdict verdict;
} judgements[] = {
    {{RATIO_AT_MOST, 2, NULL}, "softgpu", VERDICT_MET},
    {{RATIO_AT_MOST, 1.9, NULL}, NULL, VERDICT_MISSED},
    {{RATIO_AT_LEAST, 2, NULL}, "NVIDIA A100", VERDICT_MET},
    {{RATIO_AT_LEAST, 2.1, NULL}, "NVIDIA A100", VERDICT_MISSED},
    {{VALUE_AT_MOST, 3, NULL}, "softgpu", VERDICT_MISSED},
    {{RATIO_AT_MOST, 3, "GPU"}, "softgpu", VERDICT_NOT_MEASURED},
    {{RATIO_AT_MOST, 1, "GPU"}, "softgpu", VERDICT_NOT_MEASURED},
    {{RATIO_AT_MOST, 3, "GPU"}, NULL, VERDICT_NOT_MEASURED},
    {{RATIO_AT_MOST, 3, "GPU"}, "NVIDIA A100", VERDICT_MET},
    {{RATIO_AT_MOST, 3, "softgpu"}, "softgpu", VERDICT_MET},
    {{RATIO_AT_MOST, 3, "softgpu"}, "NVIDIA A100", VERDICT_NOT_MEASURED},
    {{VALUE_AT_MOST, 5, "H100"}, "NVIDIA H100 80GB HBM3", VERDICT_MET},
    {{VALUE_AT_MOST, 5, "H100"}, "NVIDIA A100", VERDICT_NOT_MEASURED},
};

START_TEST(a_goal_is_judged_only_on_its_device)
{
    const struct goal *goal = &judgements[_i].goal;
    struct figure figure = {.samples = 1, .value = 4, .baseline = 2, .ratio = 2};
    ck_assert_int_eq(goal_judge(goal, &figure, judgements[_i].device), judgements[_i].verdict);
    figure.samples = 0;
    ck_assert_int_eq(goal_judge(goal, &figure, judgements[_i].device), VERDICT_NOT_MEASURED);
}
END_TEST

START_TEST(softgpu_is_named_and_meets_no_goal_of_a_gpu)
{
    const struct result *result = ckptctl("bench", "--softgpu", "--only", "tasks", "--json");
    json_t *report = report_from(result, 0), *trip = row_named(report, "tasks.round_trip");
    assert_keys(report, "version time device cpu quick rows");
    assert_keys(field(report, "device"), "name emulated driver cuda");
    assert_keys(field(report, "cpu"), "name cores");
    assert_keys(trip, "name part title label baseline state unit value baseline_value ratio spread "
                      "samples goals note");
    assert_keys(json_array_get(field(trip, "goals"), 0), "of at_least at_most on met");
    ck_assert(json_is_true(field(report, "device.emulated")));

    ck_assert(json_is_boolean(goal_of(trip, 0, "met")));
    ck_assert(json_is_true(goal_of(trip, 0, "met")) ==
              (json_real_value(field(trip, "ratio")) <= 1));
    ck_assert(json_is_null(goal_of(trip, 1, "met")));
    assert_contains(result->err, "these are not a GPU's figures");
    assert_contains(result->err, "<= 5 us on H100: not measured");
}
END_TEST

START_TEST(the_store_is_measured_with_no_device_and_nothing_is_left)
{
    const char *folder = scratch_disk_path("bench");
    if (!folder)
        return;
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    unsetenv("LD_LIBRARY_PATH");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    json_t *report = report_from(ckptctl("bench", "--quick", "--json", "--folder", folder), 0),
           *row;
    ck_assert(json_is_null(field(report, "device")));
    size_t measured = 0;
    for (size_t i = 0; (row = json_array_get(field(report, "rows"), i)); i++) {
        bool is_measured = strcmp(text_field(row, "state"), "measured") == 0;
        measured += is_measured;
        ck_assert(is_measured == (json_real_value(field(row, "value")) > 0));
        if (!is_measured)
            assert_contains(text_field(row, "note"), "with no GPU, pass --softgpu");
        if (json_array_size(field(row, "goals")))
            ck_assert(json_is_null(goal_of(row, 0, "met")));
    }
    ck_assert_uint_eq(measured, 12);
    ck_assert_str_eq(text_field(row_named(report, "decode.auto.64"), "state"), "skipped");
    ck_assert_int_eq(rmdir(folder), 0);
}
END_TEST

START_TEST(a_part_that_cannot_run_here_says_why)
{
    const struct result *result = ckptctl("bench", "--quick", "--only=disk", "--folder=/dev/shm");
    assert_code(result, 0);
    assert_contains(result->out, " not measured ");
    assert_contains(result->out, "the folder is not on a disk");

    result = ckptctl("bench", "--only=disk", "--folder=/no/such/folder");
    assert_code(result, 1);
    assert_contains(result->out, "cannot create a folder in /no/such/folder");
}
END_TEST

START_TEST(a_failed_part_costs_only_its_own_rows)
{
    setenv("SOFTGPU_FAULT", "launch:2", 1);
    json_t *report = report_from(
        ckptctl("bench", "--softgpu", "--quick", "--json", "--only=tasks", "--only=read"), 1);
    ck_assert_str_eq(text_field(row_named(report, "tasks.submit"), "state"), "failed");
    assert_contains(text_field(row_named(report, "tasks.submit"), "note"), "ILLEGAL_ADDRESS");
    ck_assert_str_eq(text_field(row_named(report, "read.verified"), "state"), "measured");
}
END_TEST

static bool is_empty(const char *folder)
{
    struct dirent **names;
    int count = scandir(folder, &names, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return count == 2;
}

START_TEST(an_interrupted_run_gives_its_report_and_leaves_nothing)
{
    const char *folder = scratch_disk_path("bench");
    if (!folder)
        return;
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    pid_t id = command_start(
        WORDS(CKPTCTL, "bench", "--json", "--only=disk", "--only=open", "--folder", folder));
    while (is_empty(folder))
        usleep(1000);
    kill(id, SIGTERM);
    json_t *report = report_from(command_finish(id), 128 + SIGTERM);
    ck_assert_str_eq(text_field(row_named(report, "open.growth"), "note"), "interrupted");
    ck_assert_int_eq(rmdir(folder), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench");
    TCase *tests = test_case(suite, "bench");
    tcase_add_test(tests, pairs_cancel_the_noise_that_they_share);
    tcase_add_loop_test(tests, a_goal_is_judged_only_on_its_device, 0, COUNT_OF(judgements));
    tcase_add_test(tests, softgpu_is_named_and_meets_no_goal_of_a_gpu);
    tcase_add_test(tests, the_store_is_measured_with_no_device_and_nothing_is_left);
    tcase_add_test(tests, a_part_that_cannot_run_here_says_why);
    tcase_add_test(tests, a_failed_part_costs_only_its_own_rows);
    tcase_add_test(tests, an_interrupted_run_gives_its_report_and_leaves_nothing);
    return suite;
}
