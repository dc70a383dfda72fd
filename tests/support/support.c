#include "tests/support/support.h"

#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#define HANG_SECONDS 240
#define PATHS_IN_USE 16

static char scratch_folder[] = "/dev/shm/concordia-test-XXXXXX";
static char disk_folder[] = "/var/tmp/concordia-test-XXXXXX";

TCase *test_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, HANG_SECONDS);
    suite_add_tcase(suite, tests);
    return tests;
}

static const char *path_in(const char *folder, const char *name)
{
    static char paths[PATHS_IN_USE][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % PATHS_IN_USE];
    /* Check gives each test a process group, which the test's children share. */
    snprintf(path, PATH_MAX, "%s/%d-%s", folder, (int)getpgrp(), name);
    return path;
}

const char *scratch_path(const char *name)
{
    return path_in(scratch_folder, name);
}

const char *scratch_disk_path(const char *name)
{
    struct statfs info;
    if (statfs(disk_folder, &info) == 0 && info.f_type != TMPFS_MAGIC)
        return path_in(disk_folder, name);
    test_skip("a store on a disk: /var/tmp is not a writable folder on one");
    return NULL;
}

unsigned test_rounds(void)
{
    const char *rounds = getenv("TEST_ROUNDS");
    return rounds ? (unsigned)strtoul(rounds, NULL, 10) : 1;
}

void test_skip(const char *reason)
{
    printf("SKIP: %s\n", reason);
    fflush(stdout);
}

uint64_t test_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    if (!mkdtemp(scratch_folder)) {
        perror(scratch_folder);
        return EXIT_FAILURE;
    }
    bool has_disk_folder = mkdtemp(disk_folder) != NULL;
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    int run = srunner_ntests_run(runner);
    srunner_free(runner);
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (has_disk_folder)
        nftw(disk_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed == 0 && run > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
