/* Settings, sizes as people type them, private files, and hashes. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/settings.h"
#include "base/text.h"
#include "tests/core/fixture.h"

START_TEST(sizes_are_read_as_typed)
{
    const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"4096", 4096},        {"4G", 4 * GIB},   {"4GiB", 4 * GIB},
                {"4 gb", 4 * GIB},     {" 2k ", 2 * KIB}, {"1.5g", 1536 * MIB},
                {"0.25 MiB", MIB / 4}, {"7 B", 7},        {"3T", 3072 * GIB}};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        uint64_t bytes = 0;
        ck_assert_msg(parse_size(good[i].text, &bytes) && bytes == good[i].bytes, "%s",
                      good[i].text);
    }
    const char *bad[] = {"", "G", "-1G", "1,5G", "1.5", "4GG", "4 X", "1e9", "99999999999T", "4."};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!parse_size(bad[i], &(uint64_t){0}), "\"%s\" was accepted", bad[i]);
    ck_assert_int_eq(strcmp(size_text(1536 * MIB).text, "1.5 GiB"), 0);
    ck_assert_int_eq(strcmp(size_text(1023).text, "1023 B"), 0);
}
END_TEST

START_TEST(percentages_are_read_as_typed)
{
    double fraction;
    ck_assert(parse_percentage("1", &fraction) && fraction == 0.01);
    ck_assert(parse_percentage("12.5%", &fraction) && fraction == 0.125);
    const char *bad[] = {"", "%", "0", "-1", "101", "0,5", "1e1", "nan", "1%%"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!parse_percentage(bad[i], &fraction), "\"%s\" was accepted", bad[i]);
}
END_TEST

START_TEST(a_bad_setting_is_named)
{
    const char *bad[][2] = {
        {"CONCORDIA_SIZE", "big"},         {"CONCORDIA_EXECUTOR", "fast"},
        {"CONCORDIA_STRICT", "2"},         {"CONCORDIA_IDLE_MS", "0"},
        {"CONCORDIA_FAULT", "hang"},       {"CONCORDIA_FAULT", "kill-commit@3:5"},
        {"CONCORDIA_WATCHDOG_MS", "-100"}, {"CONCORDIA_TRACE", "yes"},
        {"CONCORDIA_EVERY", "0"}};
    struct settings settings;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        setenv(bad[i][0], bad[i][1], 1);
        FAILS(settings_read(&settings), CONCORDIA_INVALID, bad[i][0]);
        unsetenv(bad[i][0]);
    }
    setenv("CONCORDIA_FAULT", "hang@7:250", 1);
    setenv("CONCORDIA_EXECUTOR", "Inline", 1);
    OK(settings_read(&settings));
    ck_assert(settings.fault.kind == FAULT_HANG && settings.fault.at == 7);
    ck_assert(settings.fault.hang_ms == 250 && settings.executor == EXECUTOR_INLINE);
}
END_TEST

START_TEST(private_files_stay_private)
{
    umask(0);
    const char *folder = scratch_path("a/b"), *file = scratch_path("a/b/file");
    OK(private_folder_make(folder));
    OK(private_file_write(file, "text", 4));
    struct stat info;
    ck_assert(stat(folder, &info) == 0 && (info.st_mode & 0777) == 0700);
    ck_assert(stat(file, &info) == 0 && (info.st_mode & 0777) == 0600);

    char *bytes;
    size_t length;
    OK(private_file_read(file, &bytes, &length));
    ck_assert_str_eq(bytes, "text");
    free(bytes);

    ck_assert_int_eq(symlink(folder, scratch_path("link")), 0);
    FAILS(private_folder_make(scratch_path("link")), CONCORDIA_SYSTEM, "is a link");
    chmod(file, 0666);
    FAILS(private_file_read(file, &bytes, &length), CONCORDIA_SYSTEM, "other users");
}
END_TEST

START_TEST(every_hash_path_gives_the_same_values)
{
    static unsigned char bytes[70000];
    uint64_t seed = 5;
    fill_random(bytes, sizeof bytes, &seed);
    if (!hash_path(1))
        test_skip("this processor has one way to hash");
    const struct hash_path *path;
    for (unsigned rank = 0; (path = hash_path(rank)); rank++) {
        ck_assert_uint_eq(path->hash64("", 0, 0), 0x2d06800538d394c2); /* XXH3's own vector */
        size_t differences = 0;
        for (size_t length = 0; length < sizeof bytes - 64; length += length < 2200 ? 1 : 997) {
            const unsigned char *start = bytes + test_random(&seed) % 64;
            uint64_t key = length % 2 ? test_random(&seed) : 0;
            struct hash128 ours = path->hash128(start, length, key);
            struct hash128 chosen = hash128(start, length, key);
            differences += path->hash64(start, length, key) != hash64(start, length, key) ||
                           ours.low != chosen.low || ours.high != chosen.high;
        }
        ck_assert_msg(differences == 0, "path %u differs %zu times", rank, differences);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("base");
    TCase *tests = test_case(suite, "base");
    tcase_add_test(tests, sizes_are_read_as_typed);
    tcase_add_test(tests, percentages_are_read_as_typed);
    tcase_add_test(tests, a_bad_setting_is_named);
    tcase_add_test(tests, private_files_stay_private);
    tcase_add_test(tests, every_hash_path_gives_the_same_values);
    return suite;
}
