/* ckptctl ls, log, dump, verify, rm, compact and status --watch. */
#include <concordia.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/ckptctl/harness.h"

#define STORE scratch_path("a st\xc3\xb8re \xe2\x98\x83")
#define NASTY "-\033[2J\n\"name\"\xff"
#define OK(call) ck_assert_msg((call) == CONCORDIA_OK, "%s", concordia_error())

static concordia_store *store;

static void seal(uint64_t step)
{
    concordia_ticket ticket;
    OK(concordia_commit(store, step, NULL, 0, &ticket));
    OK(concordia_wait(store, ticket, CONCORDIA_FOREVER));
}

static void put(const char *name, uint64_t offset, const char *text)
{
    OK(concordia_write(store, name, offset, text, strlen(text)));
}

static void open_writer(void)
{
    struct concordia_options options = {sizeof options, STORE, "model", .capacity = 2 * MIB};
    OK(concordia_open(&options, &store));
}

static void write_three_epochs(void)
{
    open_writer();
    put("text", 0, "first words");
    put(NASTY, 100, "x");
    OK(concordia_set_cache(store, NASTY, true));
    seal(10);
    put("text", 0, "later");
    put("secret", 0, "a user's prompt");
    seal(20);
    put("text", CONCORDIA_APPEND, ", appended");
    seal(30);
}

static void close_writer(void)
{
    OK(concordia_close(store));
    store = NULL;
}

static const struct result *succeeding(const struct result *result)
{
    assert_code(result, 0);
    return result;
}

static const char *succeed(const struct result *result)
{
    return succeeding(result)->out;
}

#define output_of(...) succeed(ckptctl(__VA_ARGS__))
#define report_of(...) parse_report(succeeding(ckptctl(__VA_ARGS__, "--json")))

static void expect_failure(const struct result *result, int code, const char *words)
{
    assert_code(result, code);
    assert_contains(result->err, words);
}

static char *map_store(void)
{
    int fd = open(STORE, O_RDWR);
    char *bytes = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert(bytes != MAP_FAILED && close(fd) == 0);
    return bytes;
}

static char *find(const char *text)
{
    return memmem(map_store(), 2 * MIB, text, strlen(text));
}

START_TEST(ls_lists_any_retained_epoch_and_keeps_names_plain)
{
    const char *text = output_of("ls", STORE);
    assert_contains(text, "101 B        1 B  cache  -\\x1b[2J\\n\"name\"\\xff\n");
    assert_contains(text, "21 B  kept   text\n");
    ck_assert(!strstr(text, "prompt"));
    json_t *objects = field(report_of("ls", STORE, "--epoch", "1"), "objects");
    ck_assert_uint_eq(json_array_size(objects), 2);
    ck_assert(json_is_true(field(json_array_get(objects, 0), "cache")));
    ck_assert_int_eq(count_field(json_array_get(objects, 1), "size_bytes"), 11);
    expect_failure(ckptctl("ls", STORE, "--epoch", "4"), 2, "its newest is 3");
    expect_failure(ckptctl("ls", scratch_path("none")), 3, "there is no store");
}
END_TEST

START_TEST(log_says_what_each_epoch_changed)
{
    json_t *epochs = field(report_of("log", STORE, "--changes", "--last", "2"), "epochs");
    ck_assert_uint_eq(json_array_size(epochs), 2);
    json_t *last = json_array_get(epochs, 1), *change = json_array_get(field(last, "changes"), 0);
    ck_assert(count_field(last, "epoch") == 3 && count_field(last, "step") == 30);
    ck_assert_int_eq(count_field(json_array_get(epochs, 0), "written_bytes"), 20);
    ck_assert(count_field(change, "offset") == 11 && count_field(change, "bytes") == 10);
    ck_assert_str_eq(text_field(change, "name"), "text");
    const char *text = output_of("log", STORE, "--changes");
    assert_contains(text, "12 B  3 changes\n");
    ck_assert(!strchr(text, '\033'));

    OK(concordia_compact(store, 0));
    epochs = field(report_of("log", STORE), "epochs");
    ck_assert(json_array_size(epochs) == 1 &&
              json_is_null(field(json_array_get(epochs, 0), "written_bytes")));
    expect_failure(ckptctl("dump", STORE, "text", "--epoch", "2"), 1, "its oldest is 3");
}
END_TEST

START_TEST(dump_writes_an_object_as_it_was)
{
    ck_assert_str_eq(output_of("dump", STORE, "text"), "later words, appended");
    ck_assert_str_eq(output_of("dump", STORE, "text", "--epoch", "1"), "first words");
    ck_assert_str_eq(output_of("dump", STORE, "text", "--offset", "6", "--length", "5 b"), "words");
    ck_assert_str_eq(output_of("dump", "--offset=100", STORE, "--", NASTY), "x");
    output_of("dump", STORE, "secret", "--output", scratch_path("dumped"));
    struct stat info;
    ck_assert(stat(scratch_path("dumped"), &info) == 0 && (info.st_mode & 0777) == 0600);

    expect_failure(ckptctl("dump", STORE, "txet"), 1, "no object \"txet\"");
    expect_failure(ckptctl("dump", STORE, "text", "--length", "1k"), 2, "has only 21 bytes");
    expect_failure(ckptctl("dump", STORE, "text", "--dtype", "int16"), 2, "a multiple of 2");
    expect_failure(ckptctl("dump", STORE, "text", "--output", STORE), 2, "the store itself");
    *find(", appended") ^= 1;
    expect_failure(ckptctl("dump", STORE, "text", "--output", scratch_path("dumped")), 5,
                   "checksum");
    ck_assert_str_eq(file_text(scratch_path("dumped")), "a user's prompt");
}
END_TEST

START_TEST(verify_says_what_a_repair_drops_and_then_drops_that)
{
    assert_contains(output_of("verify", STORE), "sound: 42 B verified, in epochs 1 to 3");
    expect_failure(ckptctl("verify", "--repair", STORE), 6, "another writer");
    close_writer();
    ck_assert(json_is_null(field(report_of("verify", "--repair", STORE), "repair")));
    *find(_i ? "secret" : "prompt") ^= 1;

    const struct result *result = ckptctl("verify", STORE);
    assert_code(result, 5);
    assert_contains(result->out, _i ? "after epoch 1, fails its checksum"
                                    : "15 bytes at offset 0 of \"secret\"");
    assert_contains(result->out, "--repair drops epochs 2 to 3");
    ck_assert_str_eq(output_of("dump", STORE, "text", "--epoch", "1"), "first words");

    json_t *report = report_of("verify", "--repair", STORE);
    ck_assert(json_is_false(field(report, "sound")) && count_field(report, "last_good.step") == 10);
    ck_assert(count_field(report, "repair.dropped_later.first") == 2 &&
              count_field(report, "repair.dropped_later.last") == 3);
    output_of("verify", STORE);
    open_writer();
    struct concordia_point point;
    OK(concordia_sealed(store, &point));
    ck_assert(point.epoch == 1 && point.step == 10 && point.history == 1);
    seal(11);
}
END_TEST

START_TEST(damage_in_the_history_alone_costs_no_work)
{
    OK(concordia_drop(store, "secret"));
    seal(40);
    close_writer();
    *find("prompt") ^= 1;
    assert_contains(ckptctl("verify", STORE)->out, "in earlier epochs only");
    json_t *report = report_of("verify", "--repair", STORE);
    ck_assert(json_is_null(field(report, "repair.dropped_later")) &&
              !count_field(report, "repair.history"));
    ck_assert_int_eq(count_field(report_of("status", STORE), "sealed.epoch"), 4);
}
END_TEST

START_TEST(with_no_whole_epoch_a_repair_changes_nothing)
{
    close_writer();
    *find("first words") ^= 1;
    const struct result *result = ckptctl("verify", "--repair", STORE);
    assert_code(result, 5);
    assert_contains(result->out, "`ckptctl rm` can drop");
    ck_assert_str_eq(output_of("dump", STORE, "secret"), "a user's prompt");
    output_of("rm", STORE, "text");
    output_of("verify", "--repair", STORE);
    assert_contains(output_of("verify", STORE), "in epoch 4");
}
END_TEST

START_TEST(rm_drops_all_or_none_and_can_erase)
{
    expect_failure(ckptctl("rm", STORE, "secret"), 6, "another writer");
    close_writer();
    expect_failure(ckptctl("rm", scratch_path("none"), "secret"), 3, "there is no store");
    expect_failure(ckptctl("rm", STORE, "secret", "txet"), 1, "\"txet\"; nothing was removed");
    assert_contains(output_of("rm", STORE, "--", NASTY), "Removed 1 object of 1 B in epoch 4");
    ck_assert_int_eq(count_field(report_of("status", STORE), "sealed.step"), 30);
    ck_assert_int_eq(count_field(report_of("status", STORE), "counters.commits"), 3);

    ck_assert(find("prompt") && find("first"));
    ck_assert_int_eq(count_field(report_of("rm", "--erase", STORE, "secret"), "live_bytes"), 15);
    ck_assert(!find("prompt") && !find("secret") && !find("first") && !find(NASTY));
    ck_assert_str_eq(output_of("dump", STORE, "text"), "later words, appended");
}
END_TEST

START_TEST(compact_packs_what_is_live)
{
    static char filler[60 * KIB];
    for (int i = 0; i < 16; i++) {
        OK(concordia_write(store, "filler", 0, filler, sizeof filler));
        put("text", CONCORDIA_APPEND, "!");
        seal(30);
    }
    expect_failure(ckptctl("compact", STORE), 6, "another writer");
    close_writer();
    json_t *report = report_of("compact", STORE);
    ck_assert(count_field(report, "used_bytes_before") > 1000 * 1024 &&
              count_field(report, "used_bytes") <= 256 * 1024);
    ck_assert_str_eq(output_of("dump", STORE, "text"), "later words, appended!!!!!!!!!!!!!!!!");
}
END_TEST

static const char *on_a_terminal(const char *const *argv, int code)
{
    static char shown[CAPTURED_MAX];
    int terminal, status;
    pid_t id = forkpty(&terminal, NULL, NULL, NULL);
    if (id == 0) {
        execv(argv[0], (char *const *)argv);
        _exit(125);
    }
    size_t length = 0;
    for (ssize_t got; (got = read(terminal, shown + length, sizeof shown - 1 - length)) > 0;)
        length += (size_t)got;
    shown[length] = '\0';
    ck_assert(waitpid(id, &status, 0) == id && status == W_EXITCODE(code, 0));
    return shown;
}

START_TEST(only_a_terminal_is_shown_progress_and_it_is_never_shown_bytes)
{
    close_writer();
    assert_contains(on_a_terminal(WORDS(CKPTCTL, "verify", STORE), 0), "verifying [");
    assert_contains(on_a_terminal(WORDS(CKPTCTL, "compact", "--erase", STORE), 0), "erasing [");
    assert_contains(on_a_terminal(WORDS(CKPTCTL, "dump", STORE, "text"), 2), "not for a terminal");
    ck_assert_str_eq(succeeding(ckptctl("verify", STORE))->err, "");
}
END_TEST

START_TEST(watch_follows_a_writer_until_it_has_gone)
{
    pid_t id = command_start(
        WORDS("sh", "-c", "exec \"$0\" status --watch --json --interval 0.02 \"$1\" >\"$2\"",
              CKPTCTL, STORE, scratch_path("lines")));
    await_text(scratch_path("lines"), "\"epoch\":3,\"step\":30,\"commits_per_second\":0.0,");
    put("text", 0, "more");
    seal(40);
    await_text(scratch_path("lines"), "\"epoch\":4,");
    close_writer();
    await_text(scratch_path("lines"), "\"writer_alive\":false");
    kill(id, SIGTERM);
    ck_assert_int_eq(command_finish(id)->signal, SIGTERM);

    double commits_per_second = 0;
    for (const char *at = file_text(scratch_path("lines")); (at = strstr(at, "commits_per_second"));
         at++)
        commits_per_second += strtod(strchr(at, ':') + 1, NULL);
    ck_assert(commits_per_second > 0 && commits_per_second <= 50);
    assert_contains(output_of("status", "--watch", "--count=1", "--interval=0.01", STORE),
                    "no writer");
}
END_TEST

START_TEST(status_says_what_an_epoch_survives_on_each_medium)
{
    static const char *const media[] = {"memory", "pmem", "disk"};
    const char *copy = _i == 2 ? scratch_disk_path("copy") : scratch_path("copy");
    if (!copy)
        return;
    if (_i == 1)
        setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", 1);
    succeeding(command("cp", STORE, copy));
    json_t *report = report_of("status", copy);
    ck_assert_str_eq(text_field(report, "medium"), media[_i]);
    ck_assert_uint_eq(json_array_size(field(report, "survives")), _i == 2 ? 3 : 2);
    assert_contains(output_of("status", copy), _i == 2 ? "or a power loss" : "fault; not a ");
    expect_failure(ckptctl("status", "/dev/null"), 2, "not a regular file or a devdax device");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stores");
    TCase *tests = test_case(suite, "stores");
    tcase_add_checked_fixture(tests, write_three_epochs, close_writer);
    tcase_add_test(tests, ls_lists_any_retained_epoch_and_keeps_names_plain);
    tcase_add_test(tests, log_says_what_each_epoch_changed);
    tcase_add_test(tests, dump_writes_an_object_as_it_was);
    tcase_add_loop_test(tests, verify_says_what_a_repair_drops_and_then_drops_that, 0, 2);
    tcase_add_test(tests, damage_in_the_history_alone_costs_no_work);
    tcase_add_test(tests, with_no_whole_epoch_a_repair_changes_nothing);
    tcase_add_test(tests, rm_drops_all_or_none_and_can_erase);
    tcase_add_test(tests, compact_packs_what_is_live);
    tcase_add_test(tests, only_a_terminal_is_shown_progress_and_it_is_never_shown_bytes);
    tcase_add_test(tests, watch_follows_a_writer_until_it_has_gone);
    tcase_add_loop_test(tests, status_says_what_an_epoch_survives_on_each_medium, 0, 3);
    return suite;
}
