/* How softgpu runs cc and keeps what it makes. Each test has a cache of its own. */
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/softgpu/harness.h"

#define STORE_SEVEN PTX_KERNEL("st.u32 [%p], 7;")
#define CACHE "concordia/softgpu"

static void set_up(void)
{
    const char *home = scratch_path("home");

    ck_assert(mkdir(home, 0700) == 0 && chdir(home) == 0);
    setenv("XDG_CACHE_HOME", home, 1);
}

/* Puts a cc first on the path that runs `script`, and then the real one. */
static void wrap_compiler(const char *script)
{
    char path[2 * PATH_MAX];
    FILE *file = fopen("cc", "w");

    ck_assert_ptr_nonnull(file);
    fprintf(file, "#!/bin/sh\nPATH=${PATH#*:}\n%s\nexec cc \"$@\"\n", script);
    ck_assert(fclose(file) == 0 && chmod("cc", 0700) == 0);
    snprintf(path, sizeof path, "%s:%s", scratch_path("home"), getenv("PATH"));
    setenv("PATH", path, 1);
}

static void run_kernel(void)
{
    start_context();
    CUdeviceptr memory = new_zeros(4);
    OK(launch(ptx_kernel(STORE_SEVEN), 1, 1, NULL, ARGUMENTS(&memory)));
    ck_assert_uint_eq(read_word(memory), 7);
}

static int run_kernel_in_a_new_process(void)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        char id[16];
        snprintf(id, sizeof id, "%d", (int)getpid());
        setenv("LOADER", id, 1); /* for a wrapper to kill */
        run_kernel();
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

/* How many files match, and the first of them. */
static size_t find(const char *pattern, char first[PATH_MAX])
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

    if (count && first)
        snprintf(first, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static mode_t mode_of(const char *path)
{
    struct stat info;

    ck_assert_int_eq(stat(path, &info), 0);
    return info.st_mode & 0777;
}

START_TEST(a_kernel_is_compiled_once_unless_its_entry_is_spoilt)
{
    char entry[PATH_MAX];

    umask(0);
    wrap_compiler("touch ran.$$");
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(run_kernel_in_a_new_process(), 0);
    ck_assert_uint_eq(find("ran.*", NULL), 1);
    ck_assert_uint_eq(find(CACHE "/*", entry), 1);
    ck_assert(mode_of(CACHE) == 0700 && mode_of(entry) == 0600);

    ck_assert_int_eq(_i ? chmod(entry, 0666) : truncate(entry, 5000), 0);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(run_kernel_in_a_new_process(), 0);
    ck_assert_uint_eq(find("ran.*", NULL), 2);
}
END_TEST

START_TEST(the_compiler_inherits_nothing_of_ours)
{
    ck_assert_int_eq(dup2(STDOUT_FILENO, 50), 50);
    setenv("LD_PRELOAD", "libm.so.6", 1);
    wrap_compiler("[ -z \"$LD_PRELOAD\" ] && [ ! -e /proc/self/fd/50 ] || exit 1; touch ran");
    run_kernel();
    ck_assert_uint_eq(find("ran", NULL), 1);
}
END_TEST

START_TEST(a_kill_in_mid_compile_leaves_nothing_behind)
{
    wrap_compiler("kill -9 \"$LOADER\"");
    ck_assert_int_eq(mkdir("tmp", 0700), 0);
    setenv("TMPDIR", "tmp", 1);
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    ck_assert_int_eq(run_kernel_in_a_new_process(), SIGKILL);
    ck_assert_int_gt(wait(NULL), 0);
    ck_assert_uint_eq(find(CACHE "/*", NULL) + find("tmp/*", NULL), 0);
}
END_TEST

START_TEST(a_failed_compiler_is_reported)
{
    CUmodule module;
    CUfunction function;

    wrap_compiler("echo 'no licence' >&2; exit 1");
    start_context();
    capture_messages();
    OK(cuModuleLoadData(&module, STORE_SEVEN));
    OK(cuModuleGetFunction(&function, module, "k"));
    OK(cuFuncGetAttribute(&(int){0}, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
    FAILS(launch(function, 1, 1, NULL, ARGUMENTS(&module)), JIT_COMPILER_NOT_FOUND);
    assert_message("no licence");
    ck_assert_uint_eq(find(CACHE "/*", NULL), 0);
}
END_TEST

START_TEST(a_program_may_ignore_its_children_and_close_its_input)
{
    signal(SIGCHLD, SIG_IGN);
    close(STDIN_FILENO);
    run_kernel();
}
END_TEST

START_TEST(kernels_run_without_a_cache)
{
    ck_assert(mkdir("concordia", 0700) == 0 && symlink("..", CACHE) == 0);
    capture_messages();
    run_kernel();
    assert_message("will not be cached");
    ck_assert_uint_eq(find("*.so", NULL), 0);

    CUdeviceptr memory = new_zeros(4);
    OK(launch(ptx_kernel(PTX_KERNEL("st.u32 [%p], 8;")), 1, 1, NULL, ARGUMENTS(&memory)));
    ck_assert_uint_eq(read_word(memory), 8);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu compiler");
    TCase *tests = test_case(suite, "compiler");
    struct statvfs scratch;

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_program_may_ignore_its_children_and_close_its_input);
    tcase_add_test(tests, kernels_run_without_a_cache);
    if (statvfs("/dev/shm", &scratch) == 0 && scratch.f_flag & ST_NOEXEC) {
        test_skip("the tests that stand in for cc, because /dev/shm is mounted noexec");
        return suite;
    }
    tcase_add_loop_test(tests, a_kernel_is_compiled_once_unless_its_entry_is_spoilt, 0, 2);
    tcase_add_test(tests, the_compiler_inherits_nothing_of_ours);
    tcase_add_test(tests, a_kill_in_mid_compile_leaves_nothing_behind);
    tcase_add_test(tests, a_failed_compiler_is_reported);
    return suite;
}
