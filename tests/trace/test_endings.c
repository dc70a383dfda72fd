/* What automatic mode lets go of when a context ends, or the program. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/files.h"
#include "tests/trace/harness.h"

static void start(void)
{
    setenv("CONCORDIA_EVERY", "1", 1);
    gpu_start();
    zeros(4);
}

#if CUDA_VERSION >= 12050
static char green_handle;
#define GREEN ((CUgreenCtx)(void *)&green_handle)

START_TEST(a_green_context_that_is_known_only_by_its_stream_is_seen_to_end)
{
    start();
    CUstream stream;
    CUcontext context;
    CU(cuGreenCtxStreamCreate(&stream, GREEN, CU_STREAM_NON_BLOCKING, 0));
    CU(cuStreamGetCtx(stream, &context));
    CU(cuCtxPushCurrent(context));
    zeros(4);
    CU(cuCtxPopCurrent(&context));
    ck_assert(activity_of(STORE ".1").writer_alive);
    CU(cuGreenCtxDestroy(GREEN));
    ck_assert(!activity_of(STORE ".1").writer_alive);
    ck_assert(activity_of(STORE).writer_alive);
}
END_TEST

START_TEST(a_primary_context_ends_with_the_green_one_that_kept_it)
{
    start();
    CUstream stream;
    CU(cuGreenCtxStreamCreate(&stream, GREEN, CU_STREAM_NON_BLOCKING, 0));
    CU(cuDevicePrimaryCtxRelease(0));
    zeros(4);
    ck_assert(activity_of(STORE).writer_alive);
    CU(cuGreenCtxDestroy(GREEN));
    ck_assert(!activity_of(STORE).writer_alive);
}
END_TEST
#endif

static void expect_clean_end(void (*program)(void))
{
    setenv("CONCORDIA_STORE", scratch_path(STORE), 1);
    int child = fork();
    if (child == 0) {
        program();
        exit(0);
    }
    ck_assert_int_eq(reap(child), 0);
    ck_assert_uint_eq(activity_of(STORE).note.ending, ENDING_CLEAN);
}

static atomic_uint commits;

static void *keep_committing(void *unused)
{
    cuCtxSetCurrent(gpu.context);
    CUdeviceptr memory;
    cuMemAlloc(&memory, 4 * MIB);
    for (;; commits++) {
        cuMemsetD32(memory, commits, MIB);
        cuCtxSynchronize();
    }
    return unused;
}

static void leave_during_a_commit(void)
{
    pthread_t thread;
    start();
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_committing, NULL), 0);
    while (commits < 2)
        usleep(1000);
    usleep(5000);
}

START_TEST(an_exit_beside_another_threads_commit_is_clean)
{
    expect_clean_end(leave_during_a_commit);
}
END_TEST

static void leave_from_another_folder(void)
{
    char folder[PATH_MAX];
    const char *path = scratch_path(STORE);
    ck_assert_int_eq(chdir(folder_of(path, folder)), 0);
    setenv("CONCORDIA_STORE", basename(path), 1);
    start();
    ck_assert_int_eq(chdir("/"), 0);
}

START_TEST(a_relative_store_is_found_again_from_another_folder)
{
    expect_clean_end(leave_from_another_folder);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("endings");
    TCase *tests = test_case(suite, "endings");
#if CUDA_VERSION >= 12050
    tcase_add_test(tests, a_green_context_that_is_known_only_by_its_stream_is_seen_to_end);
    tcase_add_test(tests, a_primary_context_ends_with_the_green_one_that_kept_it);
#else
    test_skip("this cuda.h has no streams of green contexts");
#endif
    tcase_add_loop_test(tests, an_exit_beside_another_threads_commit_is_clean, 0, 3);
    tcase_add_test(tests, a_relative_store_is_found_again_from_another_folder);
    return suite;
}
