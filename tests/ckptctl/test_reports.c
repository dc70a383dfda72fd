/* ckptctl status and doctor. */
#include <concordia.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/util.h"
#include "store/counters.h"
#include "tests/ckptctl/harness.h"

#define SECRET "a user's prompt"

static concordia_store *open_store(const char *identity)
{
    struct concordia_options options = {.struct_size = sizeof options,
                                        .path = scratch_path("a store"),
                                        .identity = identity,
                                        .capacity = 2 * MIB};
    concordia_store *store;
    ck_assert_int_eq(concordia_open(&options, &store), CONCORDIA_OK);
    return store;
}

static void seal(concordia_store *store, uint64_t step)
{
    concordia_ticket ticket;
    ck_assert_int_eq(concordia_write(store, "text", 0, SECRET, sizeof SECRET), CONCORDIA_OK);
    ck_assert_int_eq(concordia_commit(store, step, NULL, 0, &ticket), CONCORDIA_OK);
    ck_assert_int_eq(concordia_wait(store, ticket, CONCORDIA_FOREVER), CONCORDIA_OK);
}

static json_t *status_report(void)
{
    const struct result *result = ckptctl("status", scratch_path("a store"), "--json");
    assert_code(result, 0);
    return parse_report(result);
}

START_TEST(status_follows_a_live_writer)
{
    concordia_store *store = open_store("model");
    ck_assert(json_is_null(field(status_report(), "sealed")));
    seal(store, 10);
    seal(store, 20);

    json_t *report = status_report();
    ck_assert_str_eq(text_field(report, "identity"), "model");
    ck_assert(json_is_true(field(report, "writer.alive")));
    ck_assert_int_eq(count_field(report, "writer.pid"), getpid());
    ck_assert_int_eq(count_field(report, "sealed.epoch"), 2);
    ck_assert_int_eq(count_field(report, "sealed.step"), 20);
    ck_assert_int_eq(count_field(report, "capacity_bytes"), 2 * MIB);
    ck_assert_int_eq(count_field(report, "live_bytes"), sizeof SECRET);
    ck_assert_int_eq(count_field(report, "counters.payload_bytes"), 2 * sizeof SECRET);
    ck_assert_uint_eq(json_object_size(field(report, "counters")), COUNTER_COUNT);

    concordia_close(store);
    ck_assert(json_is_false(field(status_report(), "writer.alive")));
    const struct result *result = ckptctl("status", scratch_path("a store"));
    assert_contains(result->out, "epoch 2, step 20");
    assert_contains(result->out, "none; the last was");
    assert_contains(result->out, "not a reboot");
    ck_assert_ptr_null(strstr(result->out, SECRET));
}
END_TEST

static const struct {
    const char *identity, *as_text, *as_json;
} identities[] = {
    {"模型 «é» 🙂 %s", "模型 «é» 🙂 %s\n", "模型 «é» 🙂 %s"},
    {"a\nb\033[2J\t\"", "a\\nb\\x1b[2J\\t\"\n", "a\nb\033[2J\t\""},
    {"\xc2\x9bK", "\\xc2\\x9bK\n", "\xc2\x9bK"},
    {"\xff\xc0\xaf\xed\xa0\x80\xe2\x82", "\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82\n",
     "\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82"},
};

START_TEST(an_identity_stays_plain_text)
{
    concordia_close(open_store(identities[_i].identity));
    assert_contains(ckptctl("status", scratch_path("a store"))->out, identities[_i].as_text);
    ck_assert_str_eq(text_field(status_report(), "identity"), identities[_i].as_json);
}
END_TEST

START_TEST(a_missing_store_exits_with_3_and_a_damaged_one_with_5)
{
    const struct result *result = ckptctl("status", scratch_path("a store"));
    assert_code(result, 3);
    assert_contains(result->err, "there is no store at");

    concordia_close(open_store("model"));
    int fd = open(scratch_path("a store"), O_WRONLY | O_CLOEXEC);
    ck_assert_int_eq(pwrite(fd, "rot", 3, 100), 3);
    close(fd);
    result = ckptctl("status", "--json", scratch_path("a store"));
    assert_code(result, 5);
    assert_contains(result->err, "damaged");
    ck_assert_str_eq(result->out, "");
}
END_TEST

START_TEST(doctor_finds_softgpu_ready)
{
    unsetenv("LD_LIBRARY_PATH");
    const struct result *result = ckptctl("doctor", "--softgpu", "--json");
    assert_code(result, 0);
    json_t *report = parse_report(result);
    ck_assert(json_is_true(field(report, "ready")));
    assert_contains(text_field(report, "checks.devices.detail"), "emulated on the CPU");
    ck_assert_str_eq(text_field(report, "checks.nvrtc.result"), "ok");
    ck_assert_str_eq(text_field(report, "checks.registration.result"), "ok");
    assert_contains(ckptctl("doctor", "--softgpu")->out, "\nReady.\n");
}
END_TEST

static const struct {
    const char *variable, *value, *check, *remedy;
} ailments[] = {
    {"CONCORDIA_NVRTC", "/nowhere/libnvrtc.so", "nvrtc", "CONCORDIA_NVRTC"},
    {"CONCORDIA_EXECUTOR", "fast", "settings", "unset it"},
    {"PATH", "/nowhere", "softgpu", "gcc"},
};

START_TEST(doctor_says_how_to_mend)
{
    setenv(ailments[_i].variable, ailments[_i].value, 1);
    const struct result *result = ckptctl("doctor", "--softgpu", "--json");
    assert_code(result, 1);
    json_t *check = field(field(parse_report(result), "checks"), ailments[_i].check);
    ck_assert_str_eq(text_field(check, "result"), "failed");
    assert_contains(text_field(check, "remedy"), ailments[_i].remedy);
}
END_TEST

START_TEST(without_a_driver_softgpu_is_suggested)
{
    /* An empty file in the driver's place hides a real one too. */
    assert_code(command("sh", "-c", "mkdir \"$0\" && : >\"$0/libcuda.so.1\"", scratch_path("lib")),
                0);
    setenv("LD_LIBRARY_PATH", scratch_path("lib"), 1);
    const struct result *result = ckptctl("doctor");
    assert_code(result, 1);
    assert_contains(result->out, "cannot load the CUDA driver");
    assert_contains(result->out, "--softgpu");
    assert_contains(result->out, "skipped");

    result = ckptctl("drill");
    assert_code(result, 1);
    assert_contains(result->out, "--softgpu");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("reports");
    TCase *tests = test_case(suite, "status");
    tcase_add_test(tests, status_follows_a_live_writer);
    tcase_add_loop_test(tests, an_identity_stays_plain_text, 0, COUNT_OF(identities));
    tcase_add_test(tests, a_missing_store_exits_with_3_and_a_damaged_one_with_5);
    tests = test_case(suite, "doctor");
    tcase_add_test(tests, doctor_finds_softgpu_ready);
    tcase_add_loop_test(tests, doctor_says_how_to_mend, 0, COUNT_OF(ailments));
    tcase_add_test(tests, without_a_driver_softgpu_is_suggested);
    return suite;
}
